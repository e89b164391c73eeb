"""Waits until deleted objects are gone."""

import asyncio
import itertools
import time
from collections.abc import Callable, Mapping
from functools import partial

from cvo.deletion.finalizers import finalizers_of
from cvo.engine.uninstall.model import uid_of
from cvo.kube.by_name import read_metadata
from cvo.kube.client import Client
from cvo.kube.resources import NAMESPACES, Resource
from cvo.kube.retry import backoff, retry_transient
from cvo.objects import Identity, Json, Kind, mappings

_QUIET_SECONDS, _REPEAT_SECONDS = 2, 30
_LONGEST_PAUSE = 0.5


class Waiter:
    def __init__(self, client: Client, report: Callable[[str], None]) -> None:
        self.waiting_for = ""
        """In words, for when the run is stopped."""
        self._client, self._report = client, report

    async def until_gone(
        self,
        uids: Mapping[Identity, str],
        resources: Mapping[Kind, Resource],
        on_gone: Callable[[Identity], None] = lambda _: None,
    ) -> None:
        """A later object of the same name does not count."""
        left, report_at = dict(uids), time.monotonic() + _QUIET_SECONDS
        for tries in itertools.count(1):
            found = await retry_transient(partial(self._read, left, resources))
            for identity in [each for each in left if each not in found]:
                del left[identity]
                on_gone(identity)
            if not found:
                break
            first = min(found, key=lambda each: (not finalizers_of(found[each]), each))
            more = f" and {len(found) - 1} more" if len(found) > 1 else ""
            self.waiting_for = f"{first}{more}{_why_held(found[first])}"
            if time.monotonic() >= report_at:
                self._report(f"Waiting for the deletion of {self.waiting_for}")
                report_at = time.monotonic() + _REPEAT_SECONDS
            await asyncio.sleep(min(backoff(tries), _LONGEST_PAUSE))
        self.waiting_for = ""

    async def _read(
        self, uids: Mapping[Identity, str], resources: Mapping[Kind, Resource]
    ) -> dict[Identity, Json]:
        async def read(kind: Kind) -> dict[Identity, Json]:
            keys = {(each.namespace, each.name) for each in uids if each.type == kind}
            found = await read_metadata(self._client, resources[kind], keys)
            if kind == NAMESPACES.type and found:  # Its conditions say what holds it.
                first = min(found)
                found[first] = await self._client.get(NAMESPACES, first[1]) or found[first]
            return {Identity(*kind, *key): live for key, live in found.items()}

        parts = await asyncio.gather(*map(read, {each.type for each in uids}))
        return {each: live for part in parts for each, live in part.items() if uid_of(live) == uids[each]}


def _why_held(live: Json) -> str:
    if finalizers := finalizers_of(live):
        return f": it has the finalizer {', '.join(finalizers)}"
    held = (each for each in mappings(live, "status", "conditions") if each.get("status") == "True")
    return next((f": {each.get('message')}" for each in held), "")
