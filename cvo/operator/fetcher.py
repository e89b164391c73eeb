"""Other releases than the operator's own. Each is got in the background, and tried again if that fails."""

import asyncio
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import NamedTuple

from cvo.engine import events
from cvo.errors import UsageError
from cvo.kube.errors import KubeError
from cvo.operator.active_release import Engine
from cvo.operator.retrieval import RetrievalError, Retrieved, Retriever
from cvo.payload.options import LoadOptions
from cvo.payload.release import LoadedRelease
from cvo.status.clusterversion import Condition, named
from cvo.status.spec import Request

_SECONDS = 600
_FIRST_PAUSE, _LONGEST_PAUSE = 2.0, 120.0


@dataclass(frozen=True, slots=True)
class FetchedRelease:
    choices: LoadOptions
    release: LoadedRelease
    verified: bool = False
    risk: str = ""


class FetchRequest(NamedTuple):
    request: Request
    on_record: bool
    """It is the head of history, by its digest, so it needs no signature now."""


class ReleaseFetcher:
    def __init__(
        self, engine: Engine, retriever: Retriever, group: asyncio.TaskGroup, changed: Callable[[], None]
    ) -> None:
        self._engine, self._retriever, self._group, self._changed = engine, retriever, group, changed
        self._results: dict[FetchRequest, FetchedRelease | Condition] = {}
        self._tasks: dict[FetchRequest, asyncio.Task[None]] = {}

    def look(self, order: FetchRequest, choices: LoadOptions, profile: str) -> FetchedRelease | Condition:
        """It answers at once. A Complaint whose status is Unknown means that the first try is not over."""
        if order not in self._tasks:
            text = f"Retrieving and verifying payload {named(*order.request[:2])}"
            self._results[order] = Condition("RetrievePayload", text, "Unknown")
            self._engine.emit(events.Milestone(text, "RetrievePayload"))
            self._tasks[order] = self._group.create_task(self._get(order, choices, profile))
        return self._results[order]

    def keep_only(self, orders: Collection[FetchRequest]) -> None:
        for order in self._tasks.keys() - set(orders):
            self._tasks.pop(order).cancel()
            del self._results[order]

    async def _get(self, order: FetchRequest, choices: LoadOptions, profile: str) -> None:
        pause = _FIRST_PAUSE
        while True:
            result = await self._try(order, choices, profile)
            if result != self._results[order]:
                self._results[order] = result
                self._changed()
            if isinstance(result, FetchedRelease):
                return
            await asyncio.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)

    async def _try(
        self, order: FetchRequest, choices: LoadOptions, profile: str
    ) -> FetchedRelease | Condition:
        request = order.request
        try:
            async with asyncio.timeout(_SECONDS):
                if order.on_record:
                    got = Retrieved(await self._retriever.fetch(request.image), False, "")
                else:
                    got = await self._retriever.retrieve(request, self._engine.reporter.live)
        except (RetrievalError, KubeError, TimeoutError) as error:
            return failed(
                "RetrievePayload", request, str(error) or f"it took more than {_SECONDS // 60} minutes"
            )
        choices = replace(choices, source=got.folder, image=request.image, version=None)
        try:
            release = await asyncio.to_thread(choices.load, profile)
        except UsageError as error:
            return failed("LoadPayload", request, str(error).replace(str(got.folder), request.image))
        return FetchedRelease(choices, replace(release, source=request.image), got.verified, got.risk)


def failed(reason: str, request: Request, failure: str) -> Condition:
    step = {"RetrievePayload": "Retrieving", "LoadPayload": "Loading", "VerifyPayloadVersion": "Verifying"}[
        reason
    ]
    return Condition(reason, f"{step} payload failed {named(*request[:2])} failure={failure}")
