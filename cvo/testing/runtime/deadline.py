"""Repeats a test's request until it succeeds, or its time is up and an error says what was last seen."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeVar

from cvo.apply.errors import invalid_fields, is_denial
from cvo.errors import UsageError
from cvo.kube.errors import ApiError, KubeError
from cvo.objects import Identity
from cvo.testing.errors import NotYetError
from cvo.testing.runtime.blocking_session import Harness
from cvo.text import one_line

T = TypeVar("T")

_PAUSE = 0.05
_ONE_REQUEST = 5
"""The least time that a request gets, however little is left."""
_FORBIDDEN_TRIES = 5
"""A server that is starting refuses requests until it has loaded its RBAC rules."""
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
            seconds = max(self._session.thresholds.finish, self._session.thresholds.settle)
        if not isinstance(seconds, int | float) or math.isnan(seconds):
            raise UsageError(f"a timeout must be a number of seconds, not {seconds!r}")
        self._seconds, self._end, self._forbidden = seconds, time.monotonic() + seconds, 0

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
            time.sleep(_PAUSE * (1 + self._forbidden))

    def once(self, request: Callable[[], Awaitable[T]]) -> T:
        __tracebackhide__ = True
        return self._loop.call(self._once(request))

    async def _once(self, request: Callable[[], Awaitable[T]]) -> T:
        try:
            async with asyncio.timeout(max(self._end - time.monotonic(), _ONE_REQUEST)):
                return await request()
        except TimeoutError:
            raise _NoAnswerError("the API server did not answer") from None
        except KubeError as error:
            if isinstance(error, ApiError) and not self._may_pass(error):
                raise _RefusalError(invalid_fields(error)) from None
            raise NotYetError(f"the last error was: {error}") from None

    def _may_pass(self, error: ApiError) -> bool:
        """Given objects and samples have their own rules: see `seconds_to_retry` and `create_sample`."""
        if is_denial(error):
            return False
        self._forbidden += error.code == 403
        return error.transient or (error.code == 403 and self._forbidden < _FORBIDDEN_TRIES)

    def _masked(self, text: str, about: Identity | None) -> str:
        self._loop.call(self._learn_secrets())
        text = one_line(self._session.redactor.text(text, about))
        return text if len(text) <= _LONGEST else f"{text[:_LONGEST]} ..."

    async def _learn_secrets(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(_ONE_REQUEST):
                await self._session.hide_secrets()
