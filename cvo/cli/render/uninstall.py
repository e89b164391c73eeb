"""The preview and the result of `cvo uninstall`, as text and as JSON. docs/uninstall.md is the contract."""

from collections.abc import Iterator

from cvo.cli.render.printing import object_json
from cvo.engine.uninstall import own_state
from cvo.engine.uninstall.delete_hooks import name_of
from cvo.engine.uninstall.model import DELETE_DATA, Member, Phase, Step
from cvo.engine.uninstall.needs import RUNS_PODS
from cvo.engine.uninstall.preview import UninstallPreview
from cvo.engine.uninstall.run import UninstallOutcome
from cvo.errors import CvoError
from cvo.objects import CRD, NAMESPACE, Identity, Json
from cvo.payload.kinds import is_built_in
from cvo.payload.task import Task
from cvo.text import counted, one_line
from cvo.times import format_duration

_STATE = "it is cvo's own state"
_SHARED = "no other release uses it"


def title(found: UninstallPreview) -> str:
    ref = found.survey.ref
    name = "the release" if ref.is_default else f'the release "{ref.name}"'
    return one_line(f"{name} {found.version}".strip())


def preview_text(found: UninstallPreview) -> str:
    lines = [
        f'To uninstall {title(found)} from the context "{found.context}" ({found.server}), in this order:'
    ]
    for step in found.steps:
        for member in step.members:
            lines.append(f"  delete {member.identity}: {member.why}")
            lines += [f"    and with it {each}" for each in found.shown_with(step, member)]
        lines += [
            f"  run {t.identity}: a {name_of(t)} hook, which is deleted afterwards"
            for t in _hooks(found, step)
        ]
    lines += [f"  delete {each}: {_why_state(each)}" for each in found.state]
    if found.kept:
        lines += ["", "These stay:"]
    for each in found.kept:
        hint = f" ({DELETE_DATA} deletes it)" if each.is_for_data else ""
        lines.append(f"  keep {each.identity}: {each.why}{hint}")
    going = len(found.doomed()) + len(found.state)
    lines += ["", f"{counted(going, 'object')} would go, and {len(found.kept)} would stay."]
    return "\n".join(map(one_line, lines))


def result_text(found: UninstallPreview, outcome: UninstallOutcome) -> str:
    kept = len(found.kept) + len(outcome.also_kept)
    lines = [
        f"Uninstalled {title(found)} in {format_duration(outcome.seconds)}; {counted(kept, 'object')} kept."
    ]
    lines += [f"Kept {each} after all: {why}" for each, why in outcome.also_kept.items()]
    if commands := _cleanup(found):
        lines += [
            f"A later install adopts what stays, and an uninstall with {DELETE_DATA} can then remove it.",
            "Or delete it yourself, in this order. That deletes its data, and all that is in it:",
            *(f"  {command}" for command in commands),
        ]
    return "\n".join(map(one_line, lines))


def as_json(found: UninstallPreview | None, outcome: UninstallOutcome | None, error: CvoError | None) -> Json:
    """With no outcome, it is a preview."""
    document: Json = {
        "result": outcome.result.value if outcome else "failed" if error and not found else "preview"
    }
    if found:
        also = outcome.also_kept if outcome else {}
        kept = [*found.kept, *(Member(each, why) for each, why in also.items())]
        document |= {
            "name": found.survey.ref.name,
            "version": found.version,
            "context": found.context,
            "server": found.server,
            "delete": [
                _object(member.identity, member.why)
                | {"with": list(map(object_json, found.shown_with(step, member)))}
                for step in found.steps
                for member in step.members
            ],
            "hooks": [
                object_json(t.identity) | {"when": name_of(t)} for s in found.steps for t in _hooks(found, s)
            ],
            "state": [_object(each, _why_state(each)) for each in found.state],
            "keep": [_object(each.identity, each.why) | {"forData": each.is_for_data} for each in kept],
            "cleanup": _cleanup(found),
            "warnings": found.warnings,
        }
    if outcome:
        document |= {"deleted": list(map(object_json, outcome.deleted)), "seconds": round(outcome.seconds, 3)}
    if error:
        document["error"] = {"message": str(error), "advice": error.advice, "exitCode": error.exit_code}
    return document


def _object(identity: Identity, why: str) -> Json:
    return object_json(identity) | {"why": why}


def _why_state(identity: Identity) -> str:
    return _SHARED if identity in own_state.SHARED else _STATE


def _hooks(found: UninstallPreview, step: Step) -> Iterator[Task]:
    for component in step.components if step.phase is not Phase.HOOK_LEFTOVERS else ():
        for task in found.hooks:
            if (
                task.component == component
                and task.hook
                and task.hook.post == (step.phase is Phase.POST_HOOKS)
            ):
                yield task


def _cleanup(found: UninstallPreview) -> list[str]:
    """Commands that delete what cvo kept only for the sake of data."""

    def order(identity: Identity) -> tuple[bool, ...]:
        is_crd, runs = identity.type == CRD, identity.type in RUNS_PODS
        # Custom resources go while their operator runs, and pods before their claims.
        return (
            is_built_in(identity.type),
            not is_crd,
            not runs,
            identity.type == NAMESPACE,
            not identity.namespace,
        )

    kept = sorted((each.identity for each in found.kept if each.is_for_data), key=order)
    return [each.command("delete") for each in kept]
