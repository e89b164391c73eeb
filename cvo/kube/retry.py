"""Retries requests while the server is down or busy."""

import random
from collections.abc import Awaitable, Callable
from typing import TypeVar

import tenacity

from cvo.kube.errors import ApiError, KubeError

T = TypeVar("T")

# A server that is starting refuses requests until it has loaded its RBAC rules.
_FORBIDDEN_TRIES = 5


def backoff(failures: int) -> float:
    """The seconds to wait after that many failures in a row."""
    return min(0.025 * 2.0 ** min(failures, 10), 2) + random.uniform(0, 0.02)


async def retry_transient(action: Callable[[], Awaitable[T]], *, seconds: float | None = None) -> T:
    """Repeats `action` after an outage or a write conflict, for ever unless `seconds` is given."""
    forbidden = 0

    def is_transient(error: BaseException) -> bool:
        nonlocal forbidden
        code = error.code if isinstance(error, ApiError) else None
        if code == 403:
            forbidden += 1
            return forbidden < _FORBIDDEN_TRIES
        return isinstance(error, KubeError) and (error.transient or code == 409)

    async for attempt in tenacity.AsyncRetrying(
        retry=tenacity.retry_if_exception(is_transient),
        wait=lambda state: backoff(state.attempt_number),
        stop=tenacity.stop_never if seconds is None else tenacity.stop_after_delay(seconds),
        reraise=True,
    ):
        with attempt:
            result = await action()
    return result
