import pytest

from cvo.health.pods import suspects


def pod(name, revision, second, ready=False):
    created = f"2026-01-01T00:00:{second:02}Z"
    return {
        "metadata": {"name": name, "labels": {"pod-template-hash": revision}, "creationTimestamp": created},
        "status": {"conditions": [{"type": "Ready", "status": str(ready)}]},
    }


@pytest.mark.parametrize(
    ("pods", "names"),
    [
        ([], []),
        ([pod("typo", "a", 1), pod("fixed", "b", 9)], ["fixed"]),
        ([pod("typo", "a", 1), pod("fixed", "b", 9, ready=True)], ["typo", "fixed"]),
        ([pod("one", "a", 1), pod("other", "b", 1)], ["one", "other"]),
        ([pod("old", "a", 1), pod("first", "b", 5), pod("second", "b", 9, ready=True)], ["first", "second"]),
    ],
)
def test_an_earlier_revision_is_not_blamed_while_the_latest_is_unready(pods, names):
    assert [found["metadata"]["name"] for found in suspects(pods)] == names
