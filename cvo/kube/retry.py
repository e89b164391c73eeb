"""Rides out a server that is down or busy."""

from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import tenacity

from cvo.kube.errors import ApiError, KubeError

T = TypeVar("T")

BACKOFF = tenacity.wait_exponential(multiplier=0.05, max=2) + tenacity.wait_random(0, 0.02)

# A server that is starting refuses requests until it has loaded its RBAC rules.
_REFUSAL_TRIES = 5


async def retry_transient(action: Callable[[], Awaitable[T]], *, seconds: float | None = None) -> T:
    """Repeats `action` after an outage or a write conflict, for ever unless `seconds` is given."""
    refusals = 0

    def worth_repeating(error: BaseException) -> bool:
        nonlocal refusals
        code = error.code if isinstance(error, ApiError) else None
        if code == 403:
            refusals += 1
            return refusals < _REFUSAL_TRIES
        return isinstance(error, KubeError) and (error.transient or code == 409)

    stop = tenacity.stop_never if seconds is None else tenacity.stop_after_delay(seconds)
    return await retried(action, retry=tenacity.retry_if_exception(worth_repeating), wait=BACKOFF, stop=stop)


async def retried(action: Callable[[], Awaitable[T]], **policy: Any) -> T:
    """Under tenacity's `policy`, which is set up only after a failure: that takes as long as a request."""
    try:
        return await action()
    except Exception as error:
        failures = [error]
    async for attempt in tenacity.AsyncRetrying(reraise=True, **policy):
        with attempt:
            if failures:
                raise failures.pop()
            result = await action()
    return result
