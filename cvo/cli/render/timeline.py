"""The journal's timeline as text."""

from collections.abc import Iterator

from cvo.explain.snapshot import moment
from cvo.objects import Json, explanation, mappings
from cvo.text import one_line
from cvo.times import format_duration

_MODES = {"install": "Installing", "update": "Updating to", "reconcile": "Reconciling"}
_USUAL = {"Available": "True", "Degraded": "False", "Progressing": "False", "Upgradeable": "True"}
_NOTABLE_SECONDS = 1


def timeline_lines(entries: list[Json]) -> Iterator[str]:
    """Manifests that were found as they should be, at once, are counted and not listed."""
    quiet, is_open = 0, False
    for entry in _without_brief_waits(entries):
        kind = entry.get("type")
        if kind == "task" and entry.get("outcome") == "unchanged" and _took(entry) < _NOTABLE_SECONDS:
            quiet += 1
            continue
        if kind in ("pass", "end"):
            if quiet:
                yield f"{'':24}  {quiet} more {'manifest was' if quiet == 1 else 'manifests were'} unchanged"
            if kind == "pass" and is_open:
                yield f"{'':24}  That run left no ending: it was killed, or lost its Lease"
            quiet, is_open = 0, kind == "pass" and entry.get("mode") != "reconcile"
        if text := _text(entry):
            yield from [""] * (kind == "pass" and entry is not entries[0])
            yield one_line(f"{entry.get('time')!s:24}  {text}")
    if quiet:
        yield f"{'':24}  {quiet} more unchanged so far"


def _without_brief_waits(entries: list[Json]) -> list[Json]:
    kept: list[Json] = []
    following: dict[str, object] = {}
    for entry in reversed(entries):
        about = str(entry.get("object"))
        lasted = {"started": entry.get("time"), "time": following.get(about)}
        if entry.get("type") != "blocked" or about not in following or _took(lasted) >= _NOTABLE_SECONDS:
            kept.append(entry)
        following = {} if entry.get("type") == "pass" else following
        following[about] = entry.get("time")
    return kept[::-1]


def _text(entry: Json) -> str | None:
    about = entry.get("object")
    match entry.get("type"):
        case "pass":
            again = f", resumed (attempt {entry['attempt']})" if entry.get("attempt") else ""
            return f"{_MODES.get(str(entry.get('mode')), entry.get('mode'))} {entry.get('version')}{again}"
        case "task":
            took = f", after {format_duration(_took(entry))}" if _took(entry) >= _NOTABLE_SECONDS else ""
            return f"{entry.get('outcome')!s:10}  {about}{took}"
        case "blocked":
            return f"{'waiting':10}  {about}: {entry.get('detail') or entry.get('message')}"
        case "operator":
            return f"{'operator':10}  {entry.get('name')} {_operator(entry)}"
        case "pods":
            pods = (f"{p.get('name')} ({p.get('image')})" for p in mappings(entry, "pods"))
            return (
                f"{'operator':10}  {entry.get('name')} went back a version, with the pods {', '.join(pods)}"
            )
        case "repair" if entry.get("outcome") == "held":
            return f"{'drifting':10}  {entry.get('message')}"
        case "repair":
            by = (
                f", changed by {', '.join(map(str, entry['by']))}"
                if isinstance(entry.get("by"), list) and entry["by"]
                else ""
            )
            return f"{'repaired':10}  {about}{by}"
        case "prune":
            return f"{'pruned':10}  {about}"
        case "end":
            return f"Ended: {entry.get('ending')}"
    return None


def _operator(entry: Json) -> str:
    if entry.get("deleted"):
        return "was deleted"
    versions = entry["versions"] if isinstance(entry.get("versions"), dict) else {}
    conditions = mappings(entry, "conditions")
    odd = [c for c in conditions if _USUAL.get(str(c.get("type")), c.get("status")) != c.get("status")]
    state = "; ".join(f"{c.get('type')}={c.get('status')} {explanation(c)}".strip() for c in odd)
    version = versions.get("operator") or next(iter(versions.values()), "no version")
    return f"at {version}: {state or 'healthy'}" if conditions else "has not reported"


def _took(entry: Json) -> float:
    began, ended = moment(entry.get("started")), moment(entry.get("time"))
    return (ended - began).total_seconds() if began and ended else 0
