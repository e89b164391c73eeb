"""Server-side apply's merge, done here for the cases that the server cannot be asked about. Pure.

No schema is needed: an object's managedFields show which of its lists have keys, and which parts are atomic.
"""

from typing import Any

from cvo.apply.field_sets import ABSENT, is_item, step_of
from cvo.objects import Json, mappings


def merged(live: Json, body: Json, manager: str) -> Json:
    """What `live` becomes when cvo applies `body`, before defaults and admission."""
    entries = mappings(live, "metadata", "managedFields")
    result: Json = _overlay(without_omitted(live, body, entries, manager), body, owned_by(entries))
    return result


def without_omitted(obj: Json, body: Json, entries: list[Json], manager: str) -> Json:
    """`obj`, less the fields that `body` omits and that `entries` give to cvo alone."""
    ours = [e for e in entries if (e.get("manager"), e.get("operation")) == (manager, "Apply")]
    result: Json = _strip(obj, body, owned_by(ours), owned_by([e for e in entries if e not in ours]))
    return result


def owned_by(entries: list[Json]) -> Json:
    """The union of their fields, in which every member has a `.`."""

    def add(target: Json, fields: Json) -> None:
        for step, below in fields.items():
            # An empty set owns the field itself, which must not be lost among another's children.
            add(target.setdefault(step, {}), below or ({} if step == "." else {".": {}}))

    union: Json = {}
    for entry in entries:
        add(union, entry.get("fieldsV1") or {})
    return union


def _strip(value: Any, wanted: Any, ours: Json, theirs: Json) -> Any:
    if isinstance(value, dict):
        kept = {}
        for key, item in value.items():
            step, want = f"f:{key}", wanted.get(key, ABSENT) if isinstance(wanted, dict) else ABSENT
            if step not in ours:
                kept[key] = item
            elif want is not ABSENT or step in theirs:
                kept[key] = _strip(item, want, ours[step], theirs.get(step, {}))
        return kept
    if not isinstance(value, list):
        return value
    items = []
    for item in value:
        step = step_of(item, ours)
        want = next((w for w in wanted if is_item(w, step)), ABSENT) if isinstance(wanted, list) else ABSENT
        if not step:
            items.append(item)
        elif want is not ABSENT or "." in theirs.get(step, {}) or "." not in ours[step]:
            items.append(_strip(item, want, ours[step], theirs.get(step, {})))
    return items


def _overlay(value: Any, wanted: Any, fields: Json) -> Any:
    if fields.keys() == {"."}:
        return wanted if wanted != {} or not isinstance(value, dict) else value
    if isinstance(value, dict) and isinstance(wanted, dict):
        return value | {
            k: _overlay(value.get(k), item, fields.get(f"f:{k}", {})) for k, item in wanted.items()
        }
    if not (fields and isinstance(value, list) and isinstance(wanted, list)):
        return wanted
    rest = {step_of(item, fields) or index: item for index, item in enumerate(value)}
    steps = [step_of(item, fields) for item in wanted]
    items = [
        _overlay(rest.pop(s, None), item, fields.get(s, {})) for s, item in zip(steps, wanted, strict=True)
    ]
    # As on the server, an item that the manifest lacks stays behind the one that it follows now.
    order: list[str | int] = list(steps)
    earlier = [step_of(item, fields) or index for index, item in enumerate(value)]
    for before, key in zip([None, *earlier], earlier, strict=False):
        if key in rest:
            place = 0 if before is None else order.index(before) + 1
            order.insert(place, key)
            items.insert(place, rest.pop(key))
    return items
