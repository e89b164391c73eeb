"""Reads the metadata of many of a stage's objects in one request, where each would have been read alone."""

import asyncio
import math
import time
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass, field

from cvo.kube.client import METADATA_LIST, Client
from cvo.kube.errors import KubeError
from cvo.kube.informer import Key, key_of
from cvo.kube.resources import Resource
from cvo.objects import CRD, JOB, SECRET, WORKLOADS, Json, Kind, dig, mappings
from cvo.payload.selection import Task
from cvo.plan.graph import Graph

FRESH_SECONDS = 1.0

_FEWEST = 4
# About so many listed objects cost the server as much as one request.
_PER_REQUEST = 15
_MOST = 500
# Gates need these whole, and others' Secrets are none of our business.
_NEVER = {CRD, JOB, SECRET, *WORKLOADS}

_Scope = tuple[int, Kind, str]
"""A stage, a kind, and a namespace or, for the whole cluster, none."""


@dataclass(slots=True)
class _Listing:
    objects: dict[Key, Json] | None = None
    asked_at: float = -math.inf
    crowded: bool = False
    """So much there is not the release's that a list does not pay."""
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)


class Census:
    def __init__(self, client: Client, graph: Graph) -> None:
        self._client = client
        tasks = [task for task in graph.node_of if task.applies and not task.manifest.create_only]
        # What a list says of an object that the pass writes twice may be out of date by our own doing.
        times = Counter(task.manifest.identity for task in graph.node_of)
        self._scopes = {
            task: _scopes(graph.node_of[task].stage, task)
            for task in tasks
            if task.manifest.identity.type not in _NEVER and times[task.manifest.identity] == 1
        }
        self._left = Counter(scope for scopes in self._scopes.values() for scope in scopes)
        self._listings: dict[_Scope, _Listing] = defaultdict(_Listing)

    async def look(self, task: Task, resource: Resource, key: Key) -> Json | None:
        """The object with only its metadata, {} if it is absent, or None if the caller must read it.

        Each task gets an answer once, so that a second try starts from the truth.
        """
        scopes = self._scopes.get(task, [])
        # No wider than the objects that are left call for.
        useful = scopes[1:] if scopes[1:] and self._left[scopes[0]] == self._left[scopes[1]] else scopes
        try:
            for scope in scopes:
                may_ask = scope in useful and self._left[scope] >= _FEWEST
                if (objects := await self._list(scope, resource, may_ask)) is not None:
                    return objects.get(key, {})
            return None
        finally:
            self.skip(task)

    def skip(self, task: Task) -> None:
        """The task has no need of a look."""
        for scope in self._scopes.pop(task, ()):
            self._left[scope] -= 1
            if not self._left[scope]:
                self._listings.pop(scope, None)

    async def _list(self, scope: _Scope, resource: Resource, may_ask: bool) -> dict[Key, Json] | None:
        listing = self._listings[scope]
        async with listing.turn:
            if time.monotonic() - listing.asked_at < FRESH_SECONDS:
                return listing.objects
            if listing.crowded or not may_ask:
                return None
            listing.objects, listing.asked_at = None, time.monotonic()
            params = {"limit": str(min(self._left[scope] * _PER_REQUEST, _MOST))}
            with suppress(KubeError):
                path, headers = resource.path(scope[2]), {"Accept": METADATA_LIST}
                page = (await self._client.transport.request("GET", path, params, None, headers)).body
                listing.crowded = bool(dig(page, "metadata", "continue"))
                if not listing.crowded:
                    listing.objects = {key_of(item): _versioned(item) for item in mappings(page, "items")}
            listing.crowded |= time.monotonic() - listing.asked_at >= FRESH_SECONDS
            return listing.objects


def _scopes(stage: int, task: Task) -> list[_Scope]:
    """The wider first."""
    identity = task.manifest.identity
    return [(stage, identity.type, namespace) for namespace in dict.fromkeys(("", identity.namespace))]


def _versioned(item: Json) -> Json:
    return {"metadata": {key: item["metadata"].get(key) for key in ("uid", "resourceVersion")}}
