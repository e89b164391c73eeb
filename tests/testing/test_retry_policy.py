"""Which refusals of a test's own requests are retried."""

from math import inf

import pytest

from cvo.kube.errors import ApiError, NotServedError, UnreachableError
from cvo.testing.runtime.retry_policy import seconds_to_retry

DENIED = 'admission webhook "check.example.com" denied the request: no'


def refusal(code, message="no", reason=""):
    return ApiError(code, {"message": message, "reason": reason})


@pytest.mark.parametrize(
    ("error", "seconds"),
    [
        (UnreachableError("connection refused"), inf),
        (NotServedError("example.com/v1", "Widget"), inf),
        (refusal(500, 'failed calling webhook "check.example.com"'), inf),
        (refusal(429), inf),
        (refusal(409, reason="Conflict"), inf),
        (refusal(403), 2),
        (refusal(404), 2),
        (refusal(500, DENIED), 2),
        (refusal(403, DENIED), 0),
        (refusal(500, "failed to create typed patch object: .spec.sise: field not declared in schema"), 0),
        (refusal(409, reason="AlreadyExists"), 0),
        (refusal(422), 0),
    ],
)
def test_only_what_may_pass_is_retried(error, seconds):
    assert seconds_to_retry(error) == seconds
