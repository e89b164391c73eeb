"""Says which refusals of a test's own requests may pass: for given objects, samples and `create` alike."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from cvo.apply.errors import is_denial
from cvo.kube.errors import ApiError, KubeError
from cvo.testing.contract.thresholds import Thresholds
from cvo.testing.runtime.given_refusals import is_about_fields

T = TypeVar("T")

_PAUSE = 0.2
_BRIEF_SECONDS = 2


def default_seconds(thresholds: Thresholds) -> float:
    """For a request or a wait to which the test gives no timeout."""
    return max(thresholds.finish, thresholds.settle)


def seconds_to_retry(error: KubeError) -> float:
    """Infinity is for as long as the caller can wait."""
    if not isinstance(error, ApiError):  # An outage, or a kind that an operator defines as it starts.
        return math.inf
    if is_about_fields(error):
        return 0
    if is_denial(error):  # Some webhooks deny with 500 while they start, and others always do.
        return _BRIEF_SECONDS if error.transient else 0
    if error.transient:
        return math.inf
    # The server's caches trail its own start, and a CRD that has just come or gone.
    return _BRIEF_SECONDS if error.code in (403, 404, 405) else 0


async def retry(request: Callable[[], Awaitable[T]], seconds: float) -> T:
    """Raises the last error once it cannot pass, or after `seconds`."""
    started = time.monotonic()
    while True:
        try:
            return await request()
        except KubeError as error:
            if time.monotonic() - started >= min(seconds_to_retry(error), seconds):
                raise
        await asyncio.sleep(_PAUSE)
