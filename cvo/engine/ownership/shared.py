"""What a release may write to a Namespace or CRD that other releases have too. Pure.

No release writes back what another has changed, so two resident operators come to rest.
"""

import re
from collections.abc import Collection
from enum import Enum, auto
from typing import Any, NamedTuple

from cvo.apply.field_sets import Steps, paths_in
from cvo.apply.managed_fields import entries_of
from cvo.deletion.claims import release_of
from cvo.lint.crd_changes import CrdChange, unsafe_changes
from cvo.objects import Json, dig, mappings
from cvo.state.names import ReleaseRef

_VERSION = re.compile(r"v(\d+)(?:(alpha|beta)(\d+))?")
_LOSSES = ("was removed", "is no longer served", "changed its type", "no longer keeps", "is not in the new")
_SET_BY_SERVER = ("conversion", "names")


class Step(Enum):
    WRITE = auto()
    LEAVE = auto()
    CONFLICT = auto()
    """Each of the two CRDs has something that the other lacks."""


class Verdict(NamedTuple):
    step: Step
    loss: str = ""
    """What the cluster's CRD would lose by the manifest, if anything."""
    lack: str = ""
    """What the manifest would lose by the cluster's CRD, if anything."""


def judge_crd(live: Json, body: Json, *, is_update: bool, is_edited: bool) -> Verdict:
    """`is_update`: the release had another manifest for it. `is_edited`: no release wrote its versions."""
    if is_same_spec(body["spec"], live["spec"]):
        return Verdict(Step.WRITE)
    worse, better = _changes(live, body), _changes(body, live)
    loss, lack = (next((str(c) for c in each if c.what.startswith(_LOSSES)), "") for each in (worse, better))
    loss = loss or _setback(live, body)
    if loss:
        return Verdict(Step.CONFLICT if lack else Step.LEAVE, loss, lack)
    is_ahead = lack or _setback(body, live) or (better and (is_update or not worse))
    if is_ahead or (not worse and (is_update or is_edited)):
        return Verdict(Step.WRITE)
    return Verdict(Step.LEAVE, str(worse[0]) if worse else "")


def contested_keys(live: Json, body: Json, sharers: Collection[ReleaseRef]) -> list[tuple[str, str]]:
    """The labels and annotations of `body` to which one of `sharers` has given another value."""
    held = {path for entry in entries_of(live) if release_of(entry) in sharers for path in _paths(entry)}
    return [
        (section, key)
        for section in ("labels", "annotations")
        for key, value in (body["metadata"].get(section) or {}).items()
        if ("f:metadata", f"f:{section}", f"f:{key}") in held and dig(live, "metadata", section, key) != value
    ]


def _changes(old: Json, new: Json) -> list[CrdChange]:
    return sorted(unsafe_changes(old, new), key=lambda change: not change.certain)


def _setback(old: Json, new: Json) -> str:
    """A step back that the schemas do not show."""
    before, after = _storage(old), _storage(new)
    if _rank(after) < _rank(before):
        return f"the storage version would go back from {before} to {after}"
    strategies = [dig(crd, "spec", "conversion", "strategy") for crd in (old, new)]
    if strategies[0] == "Webhook" != strategies[1] and len(mappings(new, "spec", "versions")) > 1:
        return "the conversion webhook was removed"
    later = {version.get("name"): version for version in mappings(new, "spec", "versions")}
    for version in (each for each in mappings(old, "spec", "versions") if each.get("name") in later):
        for name in version.get("subresources") or ():
            if dig(later[version["name"]], "subresources", name) is None:
                return f"the subresource {name} of {version['name']} was removed"
    return ""


def _storage(crd: Json) -> str:
    return next((str(v.get("name")) for v in mappings(crd, "spec", "versions") if v.get("storage")), "")


def _rank(version: str) -> tuple[int, str, int]:
    """In the order in which they are released: v1alpha1, v1beta1, v1, v2alpha1."""
    parts = _VERSION.fullmatch(version)
    return (int(parts[1]), parts[2] or "stable", int(parts[3] or 0)) if parts else (0, "", 0)


def is_same_spec(wanted: Json, live: Json) -> bool:
    def with_defaults(value: Any, found: Any) -> Any:
        if not (isinstance(value, dict) and isinstance(found, dict)):
            return value
        return found | {key: with_defaults(item, found.get(key)) for key, item in value.items()}

    if len({dig(spec, "conversion", "strategy") or "None" for spec in (live, wanted)}) > 1:
        return False
    filled = {key: with_defaults(wanted.get(key) or {}, live.get(key) or {}) for key in _SET_BY_SERVER}
    filled = {key: value for key, value in filled.items() if value}
    return bool(_as_stored(wanted | filled) == _as_stored(live))


def _as_stored(value: Any) -> Any:
    """The server omits a false, an empty text and an empty list."""
    if isinstance(value, list):
        return list(map(_as_stored, value))
    if not isinstance(value, dict):
        return value
    return {k: _as_stored(v) for k, v in value.items() if v is not False and v not in (None, "", [])}


def _paths(entry: Json) -> set[Steps]:
    return set(paths_in(entry.get("fieldsV1") or {}))
