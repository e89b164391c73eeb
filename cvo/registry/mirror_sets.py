"""Turns a cluster's mirror sets into the rules that OpenShift gives its nodes. Pure."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

from cvo.objects import Json, mappings
from cvo.registry.mirrors import Place, RegistryRule, rule_for

_FIELDS = {
    "ImageDigestMirrorSet": "imageDigestMirrors",
    "ImageContentSourcePolicy": "repositoryDigestMirrors",
    "ImageTagMirrorSet": "imageTagMirrors",
}


@dataclass(frozen=True, slots=True)
class _Entry:
    origin: str
    mirrors: list[str]
    by_tag: bool
    blocks_source: bool


def with_mirror_sets(rules: Sequence[RegistryRule], objects: Iterable[Json]) -> tuple[RegistryRule, ...]:
    """Where one of `rules` has the same prefix, the cluster's mirrors come before its own."""
    by_prefix = {rule.prefix: rule for rule in rules}
    for source, entries in _entries_by_source(objects).items():
        mirrors = []
        for by_tag in (False, True):
            for location in _merged([entry.mirrors for entry in entries if entry.by_tag == by_tag]):
                covering = rule_for(rules, location)
                insecure = bool(covering and covering.source.insecure)
                mirrors.append(Place(location, insecure, by_digest=not by_tag, by_tag=by_tag))
        blocking = [entry for entry in entries if entry.blocks_source]
        origin = ", ".join(dict.fromkeys(entry.origin for entry in blocking or entries))
        rule = by_prefix.get(source) or _inherited(source, rule_for(rules, source))
        by_prefix[source] = replace(
            rule,
            origin=rule.origin if rule.blocked else origin,
            mirrors=(*mirrors, *rule.mirrors),
            blocked=rule.blocked or bool(blocking),
        )
    return tuple(by_prefix.values())


def _inherited(source: str, wider: RegistryRule | None) -> RegistryRule:
    """Only the longest prefix counts, so a new rule must not lift what a wider one says of its registry."""
    if not wider:
        return RegistryRule(source, "")
    return RegistryRule(source, wider.origin, Place("", wider.source.insecure), blocked=wider.blocked)


def _entries_by_source(objects: Iterable[Json]) -> dict[str, list[_Entry]]:
    found: dict[str, list[_Entry]] = defaultdict(list)
    for obj in objects:
        kind = obj["kind"]
        for entry in mappings(obj, "spec", _FIELDS[kind]):
            source = str(entry.get("source") or "").rstrip("/")
            listed = entry.get("mirrors")
            mirrors = [str(each).rstrip("/") for each in listed if each] if isinstance(listed, list) else []
            if source and any(mirror != source for mirror in mirrors):
                origin = f"{kind} {obj['metadata']['name']}"
                blocks = entry.get("mirrorSourcePolicy") == "NeverContactSource"
                found[source].append(_Entry(origin, mirrors, kind == "ImageTagMirrorSet", blocks))
    return found


def _merged(lists: list[list[str]]) -> list[str]:
    """One list that keeps the order of each. If they disagree, the order of first mention."""
    mentioned = list(dict.fromkeys(mirror for each in lists for mirror in each))
    sorter: TopologicalSorter[str] = TopologicalSorter(dict.fromkeys(mentioned, ()))
    for each in lists:
        for earlier, later in pairwise(each):
            sorter.add(later, earlier)
    try:
        return list(sorter.static_order())
    except CycleError:
        return mentioned
