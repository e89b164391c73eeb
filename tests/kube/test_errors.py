import pytest

from cvo.kube.errors import ApiError


@pytest.mark.parametrize(
    ("code", "reason", "transient"),
    [
        (403, "Forbidden", False),
        (409, "AlreadyExists", False),
        (409, "Conflict", True),
        (410, "Expired", True),
        (422, "Invalid", False),
        (429, "TooManyRequests", True),
        (503, "", True),
    ],
)
def test_only_a_refusal_is_worth_giving_up_on(code, reason, transient):
    assert ApiError(code, {"reason": reason}).transient is transient
