"""Repeats a test's request until it succeeds, or its time is up and an error says what was last seen."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeVar

from cvo.apply.errors import invalid_fields
from cvo.errors import UsageError
from cvo.kube.errors import ApiError, KubeError
from cvo.objects import Identity
from cvo.testing.errors import NotYetError
from cvo.testing.runtime.blocking_session import Harness
from cvo.testing.runtime.retry_policy import default_seconds, seconds_to_retry
from cvo.text import one_line

T = TypeVar("T")

_PAUSE = 0.05
_ONE_REQUEST = 5
"""The least time that a request gets, however little is left."""
_LONGEST = 3000


class _NoAnswerError(NotYetError):
    pass


class _RefusalError(Exception):
    pass


class Deadline:
    """For one call, which may make several requests. `failure` says what is so if one never succeeds."""

    def __init__(self, harness: Harness, seconds: float | None = None) -> None:
        __tracebackhide__ = True
        self._loop, self._session = harness.loop, harness.session
        if seconds is None:
            seconds = default_seconds(self._session.thresholds)
        if not isinstance(seconds, int | float) or math.isnan(seconds):
            raise UsageError(f"a timeout must be a number of seconds, not {seconds!r}")
        self._seconds, self._end = seconds, time.monotonic() + seconds
        self._first_refused = math.inf

    def ask(self, failure: str, request: Callable[[], Awaitable[T]], about: Identity | None = None) -> T:
        __tracebackhide__ = True
        return self.repeat(failure, lambda: self.once(request), about)

    def repeat(self, failure: str, attempt: Callable[[], T], about: Identity | None = None) -> T:
        """While `attempt` raises NotYetError. It runs in the caller's thread, and may call `once`."""
        __tracebackhide__ = True
        seen = ""
        while True:
            try:
                return attempt()
            except _RefusalError as error:
                raise UsageError(self._masked(f"{failure}: {error}", about)) from None
            except _NoAnswerError as error:
                seen = seen or str(error)
            except NotYetError as error:
                seen = str(error)
            if time.monotonic() >= self._end:
                raise AssertionError(self._masked(f"after {self._seconds:g}s, {failure}; {seen}", about))
            time.sleep(_PAUSE)

    def once(self, request: Callable[[], Awaitable[T]]) -> T:
        __tracebackhide__ = True
        return self._loop.call(self._once(request))

    async def _once(self, request: Callable[[], Awaitable[T]]) -> T:
        try:
            async with asyncio.timeout(max(self._end - time.monotonic(), _ONE_REQUEST)):
                result = await request()
        except TimeoutError:
            raise _NoAnswerError("the API server did not answer") from None
        except KubeError as error:
            if isinstance(error, ApiError) and not self._may_pass(error):
                raise _RefusalError(invalid_fields(error)) from None
            raise NotYetError(f"the last error was: {error}") from None
        self._first_refused = math.inf
        return result

    def _may_pass(self, error: ApiError) -> bool:
        """When the time is up, only an error that might yet have passed is a timeout. Others are refusals."""
        if (seconds := seconds_to_retry(error)) == math.inf:
            return True
        self._first_refused = min(self._first_refused, time.monotonic())
        return time.monotonic() < min(self._first_refused + seconds, self._end)

    def _masked(self, text: str, about: Identity | None) -> str:
        self._loop.call(self._learn_secrets())
        text = one_line(self._session.redactor.text(text, about))
        return text if len(text) <= _LONGEST else f"{text[:_LONGEST]} ..."

    async def _learn_secrets(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(_ONE_REQUEST):
                await self._session.hide_secrets()
