"""What a chart's hooks have done so far, and what is deleted after them. Pure."""

from cvo.payload.task import Task
from cvo.plan.model import Plan
from cvo.state.inventory import InventoryEntry


def has_run(plan: Plan, hook: Task, entry: InventoryEntry | None) -> bool:
    """One object may be a hook twice, and the journal then knows only of its latest turn."""
    later = (plan.run_id(each) for each in plan.applying[hook.identity] if each.index > hook.index)
    if entry is None:
        return False
    return entry.succeeded if entry.release_id == plan.run_id(hook) else entry.release_id in later


def to_delete(plan: Plan, hook: Task, *, succeeded: bool) -> list[Task]:
    """Once this hook has ended. As with Helm, those before it stay until then: a Job needs its account."""
    turn = plan.hooks_with(hook)
    if succeeded and hook is not turn[-1]:
        return []
    return [
        each
        for each in reversed(turn[: turn.index(hook) + 1])
        if each.hook
        and (each.hook.delete_on_failure if each is hook and not succeeded else each.hook.delete_on_success)
        if not any(other.stays for other in plan.applying[each.identity])
    ]
