"""The result of `cvo diff` as text and as JSON. docs/diff.md is the contract."""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby

from cvo.cli.render.plan import task_json
from cvo.cli.render.printing import object_json
from cvo.engine.diff_release import DiffResult
from cvo.engine.events import PruneResult
from cvo.engine.manifest_dry_run import Action, Change
from cvo.objects import Json
from cvo.plan.graph import Mode
from cvo.text import counted, one_line

_Line = tuple[str, str]
"""A style, as the parameter of an ANSI sequence, and text."""

_PLAIN, _BOLD, _DIM, _RED, _GREEN, _YELLOW, _CYAN = "", "1", "2", "31", "32", "33", "36"
_DIFF_STYLES = {"+": _GREEN, "-": _RED, "@": _CYAN}
_CRD_CHANGES_SHOWN = 10
_ACTIONS = {
    Action.CREATE: (_BOLD, "to create"),
    Action.UPDATE: (_BOLD, "to update"),
    Action.RECREATE: (f"{_BOLD};{_YELLOW}", "to recreate"),
    Action.DELETE: (f"{_BOLD};{_YELLOW}", "to delete"),
    Action.FAIL: (f"{_BOLD};{_RED}", "would fail"),
    Action.UNCHANGED: (_DIM, "unchanged"),
    Action.SKIP: (_DIM, "skipped"),
}
_PRUNE_ACTIONS = {
    PruneResult.DELETED: ("prune", _YELLOW),
    PruneResult.KEPT: ("keep", _DIM),
    PruneResult.FAILED: ("fail", _RED),
}


def as_json(result: DiffResult, warnings: list[str]) -> Json:
    plan = result.decision.plan
    return {
        "context": result.context,
        "step": result.decision.step,
        "mode": plan.mode.value,
        "version": plan.version,
        "image": plan.image,
        "differs": result.differs,
        "preconditions": {
            "refused": bool(result.decision.refusal),
            "message": result.decision.target.accepted_risks,
        },
        "standIns": list(map(object_json, result.placeholders)),
        "levels": [
            {"level": level, "changes": list(map(_change_json, changes))}
            for level, changes in _levels(result)
        ],
        "leftovers": [
            {"object": object_json(left.identity), "action": _PRUNE_ACTIONS[left.result][0], "why": left.why}
            for left in result.leftovers
        ],
        "crdChanges": [
            {"task": task_json(task), "message": str(change)}
            | {name: getattr(change, name) for name in ("version", "path", "certain")}
            for task, change in result.crd_changes
        ],
        "counts": dict(Counter(change.action for change in result.changes)),
        "warnings": warnings,
    } | ({"until": stop.level} if (stop := result.decision.stop) else {})


def _change_json(change: Change) -> Json:
    fields = ("action", "diff", "why", "advice", "unverified", "immutable", "dropped", "awaits", "owners")
    tool, helm_release = change.taken_from or ("", "")
    added = {"takenFrom": tool, "helmRelease": helm_release}
    return {"task": task_json(change.task)} | {name: getattr(change, name) for name in fields} | added


def _levels(result: DiffResult) -> Iterator[tuple[str | None, Iterator[Change]]]:
    return groupby(result.changes, lambda change: change.task.level)


def as_text(result: DiffResult, *, colour: bool, brief: bool = False) -> str:
    lines = ((style, one_line(text)) for style, text in _lines(result, brief))
    return "\n".join(f"\x1b[{style}m{text}\x1b[0m" if colour and style else text for style, text in lines)


def _lines(result: DiffResult, brief: bool) -> Iterator[_Line]:
    yield _BOLD, f'Dry run: {result.decision.step} on the context "{result.context}" ({result.server})'
    if result.placeholders:
        yield from _heading("Stand-ins")
        yield from ((_PLAIN, f"create {identity}") for identity in result.placeholders)
    for level, changes in _levels(result):
        if shown := list(filter(_is_worth_showing, changes)):
            yield from _heading(f"Run level {level}" if level else "No run level")
            yield from (line for change in shown for line in _change(change, brief))
    if result.leftovers:
        yield from _heading(
            "No longer in the release" + ("" if result.prunes else " (pruned only with --prune)")
        )
        for left in result.leftovers:
            word, style = _PRUNE_ACTIONS[left.result]
            yield style, f"{word} {left.identity}" + (f": {left.why}" if left.why else "")
    # Last, or a long diff would push these off the screen.
    yield from _crd_changes(result)
    if risks := result.decision.target.accepted_risks:
        yield from _heading("Preconditions")
        yield from ((_RED if result.decision.refusal else _YELLOW, f"  {line}") for line in risks.split("\n"))
    yield _PLAIN, ""
    yield from _totals(result)


def _crd_changes(result: DiffResult) -> Iterator[_Line]:
    if result.crd_changes:
        yield from _heading("Unsafe changes to CRDs")
    for task, pairs in groupby(result.crd_changes, lambda pair: pair[0]):
        changes = sorted((change for _, change in pairs), key=lambda change: not change.certain)
        yield _BOLD, f"{task.identity} ({task.source})"
        for change in changes[:_CRD_CHANGES_SHOWN]:
            yield (_RED, f"  ! {change}") if change.certain else (_YELLOW, f"  ! possibly unsafe: {change}")
        if hidden := len(changes[_CRD_CHANGES_SHOWN:]):
            yield _DIM, f"  and {hidden} more, which -o json lists"


def _heading(text: str) -> list[_Line]:
    return [(_PLAIN, ""), (f"{_BOLD};{_CYAN}", f"== {text} ==")]


def _is_worth_showing(change: Change) -> bool:
    if change.action is Action.SKIP:
        return bool(change.task.skip) and not change.task.disabled
    return change.action is not Action.UNCHANGED or bool(
        change.unverified or change.awaits or change.taken_from
    )


def _change(change: Change, brief: bool) -> Iterator[_Line]:
    task, failed = change.task, change.action is Action.FAIL
    verb, origin = str(change.action), ""
    if change.taken_from:
        verb = "take over and update" if change.diff else "take over"
        origin = f" from {change.taken_from.tool}"
    yield _ACTIONS[change.action][0], f"{verb} {task.identity}{origin} ({task.source})"
    if change.immutable:
        covered = "" if failed else "; cvo/recreate covers it"
        yield _RED if failed else _YELLOW, f"  ! immutable: {change.immutable}{covered}"
    elif change.why:
        yield _RED if failed else _DIM, f"  ! {change.why}"
    for style, label, text in (
        (_PLAIN, "try", change.advice),
        (_YELLOW, "not verified", change.unverified),
        (_YELLOW, "dropped, since the schema lacks it", ", ".join(change.dropped)),
        (_DIM, "a gate, closed for now", change.awaits),
    ):
        if text:
            yield style, f"  ! {label}: {text}"
    if change.diff and not brief:
        yield from ((_DIFF_STYLES.get(line[0], _PLAIN), line) for line in change.diff.split("\n"))


def _totals(result: DiffResult) -> Iterator[_Line]:
    as_they_are = sum(bool(change.taken_from and not change.diff) for change in result.changes)
    counts = Counter(change.action for change in result.changes if change.diff or not change.taken_from)
    parts = [f"{counts[action]} {words}" for action, (_, words) in _ACTIONS.items() if counts[action]]
    parts += [f"{as_they_are} to take over with no other change"] if as_they_are else []
    if prunable := sum(left.result is PruneResult.DELETED for left in result.leftovers):
        parts.append(f"{prunable} to prune" if result.prunes else f"{prunable} that --prune would delete")
    unverified = sum(bool(change.unverified) for change in result.changes)
    text = ", ".join(parts) + (f"; {unverified} not verified" if unverified else "")
    yield _BOLD, text if result.differs else f"Nothing would change: {text}"
    origins = Counter(change.taken_from for change in result.changes if change.taken_from)
    for (tool, helm_release), count in sorted(origins.items()):
        named = f'\'s release "{helm_release}"' if helm_release else ""
        yield _YELLOW, f"Would take over {counted(count, 'object')} from {tool}{named}"
    if origins:
        yield _PLAIN, "These then count as the release's own, also for --prune."
    if failing := [change.task.identity.ref for change in result.changes if change.action is Action.FAIL]:
        yield _RED, f"Would fail: {', '.join(failing[:10])}{' and more' if failing[10:] else ''}"
    if stop := result.decision.stop:
        yield _PLAIN, stop.description
    if any(change.owners for change in result.changes):
        yield _RED, "`cvo apply` would refuse this release, even with --force, for another release's sake."
    elif result.decision.refusal:
        yield _RED, "`cvo apply` would refuse this release, unless given --force."
    elif result.decision.plan.mode is not Mode.RECONCILE and counts.keys() <= {Action.UNCHANGED, Action.SKIP}:
        yield _PLAIN, f"The ClusterVersion would record {result.decision.plan.version}."
