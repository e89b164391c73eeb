"""What is wrong with a spec, and what it asks for."""

import pytest

from cvo.status import spec
from cvo.status.spec import Request

OFFERS = [("4.30.3", "three"), ("4.30.4", "four"), ("4.30.4", "four-again"), ("4.30.2", "multi")]
STATUS = {
    "desired": {"version": "4.30.2"},
    "history": [{"version": "4.30.2"}, {"version": "4.30.1"}],
    "availableUpdates": [{"version": version, "image": image} for version, image in OFFERS],
}


def live(**fields):
    return {"spec": fields, "status": STATUS}


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"upstream": "://x"}, 'spec.upstream: Invalid value: "://x": must be a valid URL or empty'),
        ({"upstream": "http://a:b"}, "must be a valid URL"),
        ({"upstream": "http://bob:hunter2@a:b/?token=t"}, 'Invalid value: "http://a:b/": must be'),
        ({"upstream": 7}, "must be a valid URL"),
        ({"clusterID": "x"}, "must be an RFC4122-variant UUID"),
        ({"clusterID": "c232ab00-9414-11ec-b3c8-9f6bdeced846"}, "must be a version-4 UUID"),
        ({"capabilities": {"additionalEnabledCapabilities": ["console"]}}, '"console": is not a capability'),
        ({"capabilities": {"baselineCapabilitySet": "v9"}}, "must be one of None, v4.11"),
        ({"desiredUpdate": {"force": True}}, "Required value: must specify architecture, version, or image"),
        ({"desiredUpdate": "4.30.3"}, "Required value"),
        ({"desiredUpdate": {"image": ["x"]}}, "must be an image reference"),
        ({"desiredUpdate": {"version": "4.30", "image": "x"}}, "must be a semantic version (1.2.3[-...])"),
        (
            {"desiredUpdate": {"version": "4.30.9"}},
            "when image is empty the update must be an available update",
        ),
        ({"desiredUpdate": {"version": "4.30.4"}}, "specify the exact image"),
    ],
)
def test_a_fault_is_named_and_asks_for_nothing(fields, words):
    [problem] = spec.problems(live(**fields))
    assert (words in problem, spec.request(live(**fields))) == (True, None)


@pytest.mark.parametrize(
    ("update", "wanted"),
    [
        ({"image": "x", "force": True}, Request("", "x", True)),
        ({"image": "x", "version": "9.0.0"}, Request("9.0.0", "x")),
        ({"version": "4.30.3"}, Request("4.30.3", "three")),
        ({"version": "4.30.1"}, None),
        ({"version": "4.30.3", "architecture": "Multi"}, Request("4.30.2", "multi")),
        ({"acceptRisks": [{"name": "DiskStall"}]}, None),
    ],
)
def test_a_valid_request_resolves(update, wanted):
    cluster_version = live(desiredUpdate=update, upstream="https://updates.invalid/graph?a=b")
    assert (spec.problems(cluster_version), spec.request(cluster_version)) == ([], wanted)
