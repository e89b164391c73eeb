"""Fetches releases other than the operator's own, in the background, and retries after a failure."""

import asyncio
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import NamedTuple

from cvo.engine.rollback.inputs import RollbackInputs
from cvo.errors import UsageError
from cvo.kube.errors import KubeError
from cvo.operator.context import OperatorContext
from cvo.operator.verify_and_pull import RetrievalError, Retrieved, Retriever
from cvo.payload.components.detect import ComponentOptions
from cvo.payload.options import LoadOptions
from cvo.payload.release import LoadedRelease
from cvo.status.conditions import Condition
from cvo.status.next_status import named
from cvo.status.spec import Request

_STEPS = {"RetrievePayload": "Retrieving", "LoadPayload": "Loading", "VerifyPayloadVersion": "Verifying"}
_SECONDS = 600
_FIRST_PAUSE, _LONGEST_PAUSE = 2.0, 120.0


@dataclass(frozen=True, slots=True)
class FetchedRelease:
    load_options: LoadOptions
    release: LoadedRelease
    verified: bool = False
    risk: str = ""
    rollback: RollbackInputs | None = None
    """If it was read from the cluster, to go back to it."""


class FetchRequest(NamedTuple):
    request: Request
    in_history: bool
    """It is the head of history, by its digest, so it needs no signature now."""


class ReleaseFetcher:
    def __init__(
        self,
        context: OperatorContext,
        retriever: Retriever,
        group: asyncio.TaskGroup,
        changed: Callable[[], None],
    ) -> None:
        self._context, self._retriever, self._group, self._changed = context, retriever, group, changed
        self._results: dict[FetchRequest, FetchedRelease | Condition] = {}
        self._tasks: dict[FetchRequest, asyncio.Task[None]] = {}

    def get(self, fetch: FetchRequest, load_options: LoadOptions, profile: str) -> FetchedRelease | Condition:
        """It answers at once. A Condition whose status is Unknown means that the first try is not over."""
        if fetch not in self._tasks:
            text = f"Retrieving and verifying payload {named(fetch.request.version, fetch.request.image)}"
            self._results[fetch] = Condition("RetrievePayload", text, "Unknown")
            self._context.cluster.bus.record("RetrievePayload", text)
            self._tasks[fetch] = self._group.create_task(self._fetch(fetch, load_options, profile))
        return self._results[fetch]

    def keep_only(self, wanted: Collection[FetchRequest]) -> None:
        for fetch in self._tasks.keys() - set(wanted):
            self._tasks.pop(fetch).cancel()
            del self._results[fetch]

    def forget_failed_requests(self) -> None:
        """The next `get` of one tries again at once."""
        results = self._results.items()
        failures = {fetch for fetch, got in results if isinstance(got, Condition) and got.status != "Unknown"}
        self.keep_only([fetch for fetch in self._tasks if fetch.in_history or fetch not in failures])

    async def _fetch(self, fetch: FetchRequest, load_options: LoadOptions, profile: str) -> None:
        pause = _FIRST_PAUSE
        while True:
            result = await self._try(fetch, load_options, profile)
            if result != self._results[fetch]:
                self._results[fetch] = result
                self._changed()
            if isinstance(result, FetchedRelease):
                return
            await asyncio.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)

    async def _try(
        self, fetch: FetchRequest, load_options: LoadOptions, profile: str
    ) -> FetchedRelease | Condition:
        request = fetch.request
        try:
            async with asyncio.timeout(_SECONDS):
                if fetch.in_history:
                    retrieved = Retrieved(await self._retriever.fetch(request.image), False, "")
                else:
                    retrieved = await self._retriever.retrieve(request, self._context.cluster_version)
        except (RetrievalError, KubeError, TimeoutError) as error:
            return failed(
                "RetrievePayload", request, str(error) or f"it took more than {_SECONDS // 60} minutes"
            )
        load_options = replace(
            load_options,
            source=retrieved.folder,
            image=request.image,
            version=None,
            components=ComponentOptions(is_image=True),
        )
        try:
            release = await asyncio.to_thread(load_options.load, profile)
        except UsageError as error:
            return failed("LoadPayload", request, str(error).replace(str(retrieved.folder), request.image))
        return FetchedRelease(
            load_options, replace(release, source=request.image), retrieved.verified, retrieved.risk
        )


def failed(reason: str, request: Request, failure: str) -> Condition:
    release = named(request.version, request.image)
    return Condition(reason, f"{_STEPS[reason]} payload failed {release} failure={failure}")
