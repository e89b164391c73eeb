"""What `cvo upgrade` makes of its flags, and of a request that is already there."""

from unittest.mock import AsyncMock

import pytest

from cvo.cli import upgrade
from cvo.cli.app import app
from cvo.errors import RefusedError, UsageError
from cvo.operator import requesting

OFFER = {"version": "1.1.0", "image": "new"}


def live(update, offers=(OFFER,)):
    current = {"version": "1.0.0", "image": "old"}
    conditions = [
        {"type": "ReleaseAccepted", "status": "False", "message": 'image="new" is unsigned'},
        {"type": "RetrievedUpdates", "status": "True"},
    ]
    return {
        "spec": {"desiredUpdate": update},
        "status": {
            "observedGeneration": 1,
            "desired": current,
            "history": [current | {"state": "Completed"}],
            "availableUpdates": list(offers),
            "conditions": conditions,
        },
    }


@pytest.mark.parametrize(
    ("update", "standing", "awaited"),
    [
        (None, "", "old"),
        ({"image": "old"}, "", "old"),
        ({"version": "1.0.0"}, "", "old"),
        ({"image": "new"}, "new", "new"),
        ({"version": "1.1.0"}, "1.1.0", "new"),
    ],
)
def test_a_request_may_name_a_version_or_an_image(update, standing, awaited):
    assert (requesting.standing(live(update)), requesting.awaited(live(update))) == (standing, awaited)


@pytest.mark.parametrize(("version", "words"), [("1.1.0", "is unsigned"), ("9.0.0", "one available update")])
def test_waiting_on_a_refused_version_is_a_refusal(version, words):
    found = live({"version": version})
    with pytest.raises(RefusedError, match=words):
        requesting._state(found, requesting.awaited(found), 1)


@pytest.mark.parametrize(
    ("found", "to", "said"),
    [
        (live({"version": "1.1.0"}), "1.0.0", "Withdrew the request for 1.1.0"),
        (live({"image": "new"}, offers=()), None, "Withdrew the request for new"),
        (live({"version": "1.0.0"}), "1.0.0", "Nothing to do"),
    ],
)
async def test_asking_to_stay_withdraws_a_standing_request_and_says_so(monkeypatch, found, to, said):
    monkeypatch.setattr(requesting, "send", send := AsyncMock())
    _, text = await upgrade._ask(None, found, requesting.Wish(to))
    assert (text.partition(":")[0], send.called) == (said, said != "Nothing to do")


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--timeout", "5m"], "--timeout goes with --wait"),
        (["--to-image", "oci://r.invalid/A"], '"r.invalid/A" is not an image reference: its repository'),
    ],
)
def test_bad_flags_are_refused_before_connecting(tmp_path, flags, words):
    with pytest.raises(UsageError, match=words):
        app(["upgrade", "--kubeconfig", str(tmp_path / "absent"), *flags], standalone_mode=False)
