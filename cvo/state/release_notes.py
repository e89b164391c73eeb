"""What `status`, `explain` and the report say of a pause, a rollback and an unfinished uninstall. Pure."""

from collections.abc import Iterator

from cvo.objects import Json, condition, dig, mappings
from cvo.state.names import UNINSTALLING_ANNOTATION, ReleaseRef
from cvo.state.pauses import pause_request
from cvo.status import history, paused_condition
from cvo.status.release_health import is_complete


def uninstall_began(live: Json | None) -> str:
    """Empty unless an uninstall has begun and not ended."""
    return str(dig(live, "metadata", "annotations", UNINSTALLING_ANNOTATION) or "")


def rolled_back_from(entry: Json) -> str:
    """For a rollback's entry in history, the version that it abandons."""
    first_line = str(entry.get("acceptedRisks") or "").partition("\n")[0]
    return first_line.removeprefix(history.ROLLED_BACK).strip() if history.is_rollback(entry) else ""


def other_risks(entry: Json) -> str:
    risks = str(entry.get("acceptedRisks") or "")
    return risks.partition("\n")[2] if history.is_rollback(entry) else risks


def head_of(live: Json | None) -> Json:
    return (mappings(live, "status", "history") or [{}])[0]


def is_held(live: Json | None) -> bool:
    """Someone has stopped it on purpose, with `cvo pause` or with `--until`."""
    return bool(pause_request(live) or paused_condition.stop_of(live))


def pause_words(live: Json | None) -> str:
    """Such as `paused after level 10`. Empty if it is not."""
    if stop := paused_condition.stop_of(live):
        return f"paused after level {stop.level}"
    return "paused" if pause_request(live) else ""


def history_remarks(live: Json | None) -> list[str]:
    """One for each entry."""
    entries = mappings(live, "status", "history")
    state = "being uninstalled" if uninstall_began(live) else pause_words(live)
    origins = [f"rollback from {old}" if (old := rolled_back_from(entry)) else "" for entry in entries]
    return [", ".join(filter(None, (origin, "" if place else state))) for place, origin in enumerate(origins)]


def notes(live: Json | None, ref: ReleaseRef, writer: str | None) -> Iterator[tuple[str, str]]:
    """Labels and their texts."""
    if began := uninstall_began(live):
        again = "" if writer else f"; run `{ref.command('uninstall')}` again"
        yield "Uninstall", f"began at {began}, and has not ended{again}"
        return
    since = condition(live, paused_condition.PAUSED).get("lastTransitionTime")
    if stop := paused_condition.stop_of(live):
        yield "Paused", f"{stop}, since {since}; to go on, run `{ref.command('apply')}` again without --until"
    if request := pause_request(live):
        state = f"by request ({request})"
        if paused_condition.confirms(live, request):
            state = f"by request, since {since}"
        elif writer:
            state += ", but the writer has not confirmed that it has stopped"
        yield "Paused", f"{state}; to go on, run `{ref.command('resume')}`"
    if abandoned := rolled_back_from(head_of(live)):
        state = "complete" if is_complete(live) else "not complete"
        if not (writer or request or is_complete(live)):
            state += f"; run `{ref.command('rollback')}` again"
        yield "Rollback", f"from {abandoned}, {state}"
