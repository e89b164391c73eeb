"""Reads a Cincinnati graph into the updates that it offers from one version. Pure."""

import heapq
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import islice
from typing import Any

import orjson
from semver import Version

from cvo.objects import Json, dig, mappings
from cvo.payload.metadata import ARCHITECTURE, CHANNELS, is_version
from cvo.text import comma_separated

MAX_OFFERS = 500
"""Of each kind. OpenShift's schema allows no more."""
MAX_CONDITIONAL = 2000
"""Conditional edges from one version. All are held at once, since one may exclude another's target."""

_MAX_RISKS, _MAX_TEXT = 200, 8000
_URL = re.compile(r"[a-zA-Z][-+.a-zA-Z0-9]*://[-.\w]+(:\d+)?([/?#]([^\x00-\x20%\x7f]|%[0-9a-fA-F]{2})*)?")


class UpdatesError(Exception):
    """`reason` is that of RetrievedUpdates=False."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


@dataclass(frozen=True, slots=True)
class Offers:
    """Releases and risks are as ClusterVersion's status has them. The highest version comes first."""

    current: Json
    plain: list[Json]
    conditional: list[tuple[Json, list[Json]]]


def read_offers(content: bytes, version: str, channel: str, *, to_multi: bool = False) -> Offers:
    """`to_multi` is for a cluster that is to move to the same version's multi-architecture image."""
    try:
        graph = orjson.loads(content)
    except orjson.JSONDecodeError as error:
        raise _invalid(f"it is not JSON: {error}") from None
    if not isinstance(graph, dict):
        raise _invalid("it is not a JSON object")
    nodes = _list(graph, "nodes")
    for number, node in enumerate(nodes):
        if not is_version(text := dig(node, "version")) or len(text) > 128:
            raise _invalid(
                f'node {number} has the version "{str(text)[:60]}", which is not a semantic version'
            )
    edges = _list(graph, "edges")
    for edge in edges:
        if not (isinstance(edge, list) and len(edge) == 2 and all(type(end) is int for end in edge)):
            raise _invalid(f"the edge {str(edge)[:60]} is not a pair of node indexes")
    current_index = next((number for number, node in enumerate(nodes) if node["version"] == version), None)
    if current_index is None:
        raise UpdatesError(
            "VersionNotFound",
            f'currently reconciling cluster version {version} not found in the "{channel}" channel',
        )
    current = _release(nodes[current_index], "current")
    if to_multi:
        return Offers(current, [current], [])
    targets = {target for source, target in edges if source == current_index}
    if out_of_range := [target for target in targets if not 0 <= target < len(nodes)]:
        raise _invalid(f"an edge leads to node {out_of_range[0]}, and there are {len(nodes)} nodes")
    conditional = list(islice(_conditional(graph, nodes, version), MAX_CONDITIONAL + 1))
    if len(conditional) > MAX_CONDITIONAL:
        raise _invalid(f"more than {MAX_CONDITIONAL} conditional edges lead from {version}")
    # A release whose risks are unclear must never look safe.
    risky = Counter(release["image"] for release, _ in conditional)
    reached = (_release(nodes[target], "recommended update") for target in sorted(targets - {current_index}))
    plain = (release for release in reached if release["image"] not in risky)
    kept = [(release, risks) for release, risks in conditional if risks and risky[release["image"]] == 1]
    kept.sort(key=lambda pair: precedence(pair[0]), reverse=True)
    return Offers(current, heapq.nlargest(MAX_OFFERS, plain, key=precedence), kept[:MAX_OFFERS])


def precedence(release: Json) -> Version:
    return Version.parse(release["version"])


def _conditional(graph: Json, nodes: list[Json], version: str) -> Iterator[tuple[Json, list[Json]]]:
    """A target with any invalid risk is yielded with an empty list of risks."""
    by_version = {node["version"]: node for node in reversed(nodes)}
    release_of = cache(lambda target: _release(by_version[target], "conditional update"))
    for group in _list(graph, "conditionalEdges"):
        targets = [dig(edge, "to") for edge in _list(group, "edges") if dig(edge, "from") == version]
        listed = group.get("risks")
        risks = list(map(_risk, listed)) if targets and isinstance(listed, list) else []
        distinct = {risk["name"]: risk for risk in risks if risk}
        usable = all(risks) and len(risks) <= _MAX_RISKS and all(risk in distinct.values() for risk in risks)
        for target in dict.fromkeys(map(str, targets)):
            if target not in by_version:
                raise _invalid(f"no node for conditional update {target[:60]}")
            yield release_of(target), list(distinct.values()) if usable else []


def _risk(risk: Any) -> Json | None:
    fields = {key: dig(risk, key) for key in ("name", "message", "url")}
    if not all(isinstance(text, str) and text for text in fields.values()):
        return None
    if len(fields["name"]) > 256 or len(fields["url"]) > _MAX_TEXT or not _URL.fullmatch(fields["url"]):
        return None
    rules = list(filter(None, map(_rule, mappings(risk, "matchingRules"))))
    return fields | {"message": fields["message"][:_MAX_TEXT], "matchingRules": rules} if rules else None


def _rule(rule: Any) -> Json | None:
    kind, query = dig(rule, "type"), dig(rule, "promql", "promql")
    if kind == "Always" and dig(rule, "promql") is None:
        return {"type": kind}
    if kind == "PromQL" and isinstance(query, str) and 0 < len(query) <= _MAX_TEXT:
        return {"type": kind, "promql": {"promql": query}}
    return None


def _release(node: Json, role: str) -> Json:
    def bad(problem: str) -> UpdatesError:
        return _invalid(f"invalid {role} node: {node['version']}: {problem}")

    image, metadata = node.get("payload"), node.get("metadata") or {}
    if not (isinstance(image, str) and 0 < len(image) <= 512):
        raise bad("its payload is not an image reference")
    if not isinstance(metadata, dict):
        raise bad("its metadata is not an object")
    details = {key: metadata.get(key) or "" for key in ("url", CHANNELS, ARCHITECTURE)}
    for key, text in details.items():
        if (
            not isinstance(text, str)
            or len(text) > 1024
            or (key == ARCHITECTURE and text not in ("", "multi"))
        ):
            raise bad(f"its {key} is {str(text)[:60]!r}")
    optional = {
        "url": details["url"],
        "channels": sorted(set(comma_separated(details[CHANNELS]))),
        "architecture": details[ARCHITECTURE].title(),
    }
    return {"version": node["version"], "image": image} | {
        key: value for key, value in optional.items() if value
    }


def _list(holder: Any, key: str) -> list[Any]:
    items = dig(holder, key)
    if not isinstance(items, list | None) or not isinstance(holder, dict):
        raise _invalid(f"{key} is not a list")
    return items or []


def _invalid(problem: str) -> UpdatesError:
    return UpdatesError("ResponseInvalid", problem)
