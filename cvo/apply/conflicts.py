"""Finds the fields of a live object that cannot stand beside a manifest's, by dry runs.

The server is the judge, so this needs no list of one-of fields, and works for any schema or webhook.
"""

import re
from collections.abc import Awaitable, Callable, Iterator, Sequence
from typing import Any

from cvo.apply.field_sets import ABSENT, Steps, is_under, names, step_of, value_at, without
from cvo.apply.live_object import despite_status
from cvo.apply.managed_fields import DATA, entries_of
from cvo.apply.merge import owned_by
from cvo.kube.client import Client
from cvo.kube.errors import ApiError
from cvo.kube.resources import Resource
from cvo.objects import Json

_NEVER_REMOVED = {("f:metadata",), ("f:status",), *DATA}
_INDEX = re.compile(r"\[[^\]]*\]")


def may_be_conflict(error: ApiError) -> bool:
    if error.causes and all("is immutable" in str(cause.get("message")) for cause in error.causes):
        return False
    return error.code == 422 or (error.code in (400, 403) and "denied the request" in str(error))


class Trial:
    """Tries an object, into which `body` has been merged, without some of the fields that `body` omits."""

    def __init__(self, client: Client, resource: Resource, obj: Json, body: Json) -> None:
        self._client, self._resource, self._obj, self._body = client, resource, obj, body
        self._latest = obj

    async def at_fault(self) -> list[Steps] | None:
        """As few fields as must go to make the object valid. None where that cannot be done."""
        enough = await self.enough()
        return None if enough is None else await self._narrowed(enough)

    async def enough(self) -> list[Steps] | None:
        """Fields without which the object is valid. Those nearest to the server's complaint come first."""
        if (first := await self._refusal([])) is None:
            return []
        if not may_be_conflict(first):
            return None
        found = _extras(self._obj, self._body, owned_by(entries_of(self._obj)), ())
        removable = [path for path in found if not is_under(path, _NEVER_REMOVED)]
        distances = {path: _distance(path, first) for path in (*removable, *self._moved_keys())}
        for limit in sorted(set(distances.values())):
            suspects = [path for path, distance in distances.items() if distance <= limit]
            if (refusal := await self._refusal(suspects)) is None:
                return suspects
            if _complaints(first) - _complaints(refusal) and (
                some := await self._one_by_one(suspects, first)
            ):
                return some
        return None

    def _moved_keys(self) -> Iterator[Steps]:
        """A ConfigMap's key may be in `data` or in `binaryData`, not in both."""
        for ours, other in (DATA, DATA[::-1]):
            if isinstance(keys := value_at(self._body, ours), dict):
                paths = (
                    (*other, f"f:{key}")
                    for key in keys
                    if value_at(self._body, (*other, f"f:{key}")) is ABSENT
                )
                yield from (path for path in paths if value_at(self._obj, path) is not ABSENT)

    async def _one_by_one(self, suspects: list[Steps], last: ApiError) -> list[Steps] | None:
        """For suspects among which is a field that must not be removed."""
        removed: list[Steps] = []
        for path in suspects * 2:  # The server checks some rules only once others pass.
            if path not in removed:
                if (refusal := await self._refusal([*removed, path])) is None:
                    return [*removed, path]
                if _complaints(last) - _complaints(refusal):
                    removed, last = [*removed, path], refusal
        return None

    async def _narrowed(self, enough: list[Steps]) -> list[Steps]:
        """Of a map, such as a container's limits, only the keys at fault go."""
        needed = await fewest(enough, self._accepts)
        for path in list(needed):
            if isinstance(value := value_at(self._obj, path), dict) and path[-1].startswith("f:"):
                keys, rest = [(*path, f"f:{key}") for key in value], [p for p in needed if p != path]
                if len(keys) > 1 and await self._accepts([*rest, *keys]):
                    some = await fewest(keys, self._accepts, rest)
                    needed = needed if some == keys else [*rest, *some]
        return needed

    async def _accepts(self, removed: Sequence[Steps]) -> bool:
        return await self._refusal(removed) is None

    async def _refusal(self, removed: Sequence[Steps]) -> ApiError | None:
        async def write(latest: Json) -> Json:
            version = {"resourceVersion": latest["metadata"]["resourceVersion"]}
            tried = without(self._obj | {"metadata": self._obj["metadata"] | version}, removed)
            self._latest = latest
            await self._client.try_replace(self._resource, tried)
            return latest

        try:
            await despite_status(self._client, self._resource, self._latest, write)
        except ApiError as error:
            if error.code not in (400, 403, 413, 422):
                raise
            return error
        return None


async def fewest(
    paths: Sequence[Steps], suffice: Callable[[Sequence[Steps]], Awaitable[bool]], given: Sequence[Steps] = ()
) -> list[Steps]:
    """A part of `paths` that suffices with `given`, with none to spare. The whole must suffice."""
    if len(paths) <= 1:
        return list(paths)
    first, second = paths[: len(paths) // 2], paths[len(paths) // 2 :]
    for half in (first, second):
        if await suffice([*given, *half]):
            return await fewest(half, suffice, given)
    needed = await fewest(first, suffice, [*given, *second])
    return [*needed, *await fewest(second, suffice, [*given, *needed])]


def _extras(value: Any, wanted: Any, fields: Json, at: Steps) -> Iterator[Steps]:
    """The outermost fields and list items of `value` that `wanted` lacks."""
    steps = []
    if isinstance(value, dict):
        steps = [f"f:{key}" for key in value]
    elif isinstance(value, list):
        steps = [step for item in value if (step := step_of(item, fields))]
    for step in steps:
        if (below := value_at(wanted, (step,))) is ABSENT:
            yield *at, step
        else:
            yield from _extras(value_at(value, (step,)), below, fields.get(step, {}), (*at, step))


def _distance(path: Steps, error: ApiError) -> int:
    """How many levels lie between a field that the server names and the parent it shares with `path`."""
    distances = []
    for cause in error.causes:
        named, ours = _INDEX.sub("", str(cause.get("field") or "")).split("."), names(path)
        shared = next((i for i, (a, b) in enumerate(zip(named, ours, strict=False)) if a != b), None)
        distances.append(0 if shared is None else len(named) - shared)
    return min(distances, default=0)


def _complaints(error: ApiError) -> set[tuple[str, str]]:
    """Without the values that the server quotes, which change from one try to the next."""
    texts = [(str(cause.get("field")), str(cause.get("message"))) for cause in error.causes]
    return {
        (field, text.partition("\n")[0].rpartition(": ")[2]) for field, text in texts or [("", str(error))]
    }
