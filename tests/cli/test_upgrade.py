"""What `cvo upgrade` makes of its flags, and of a request that is already there."""

import pytest

from cvo.cli.app import app
from cvo.errors import RefusedError, UsageError
from cvo.updates import upgrade_client
from tests.support.api import CLUSTER_VERSION
from tests.support.manifests import config_map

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
    assert (upgrade_client.pending(live(update)), upgrade_client.target_image(live(update))) == (
        standing,
        awaited,
    )


@pytest.mark.parametrize(("version", "words"), [("1.1.0", "is unsigned"), ("9.0.0", "one available update")])
def test_waiting_on_a_refused_version_is_a_refusal(version, words):
    found = live({"version": version})
    with pytest.raises(RefusedError, match=words):
        upgrade_client._state(found, upgrade_client.target_image(found), 1)


def test_a_version_that_cannot_be_looked_up_says_why():
    found = live(None, offers=())
    found["status"]["conditions"] = [{"type": "RetrievedUpdates", "status": "False", "message": "no channel"}]
    with pytest.raises(UsageError, match="no updates are known: no channel"):
        upgrade_client.choose_update(found, upgrade_client.UpdateRequest("1.1.0"))


def test_asking_to_stay_withdraws_a_standing_request_and_says_so(cluster, ns):
    cluster.roll("1.0.0", {"10_app": config_map("c", ns)})
    cluster.patch(CLUSTER_VERSION, {"spec": {"desiredUpdate": {"version": "1.1.0"}}})
    assert cluster.cvo("upgrade", "--to", "1.0.0").stdout.startswith("Withdrew the request for 1.1.0")
    assert cluster.cvo("upgrade", "--to", "1.0.0").stdout.startswith("Nothing to do")
    assert cluster.cvo("upgrade", "--clear").stdout == "There is no request to clear.\n"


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
