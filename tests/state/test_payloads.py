"""Stored payloads."""

import base64
import gzip
import json
from pathlib import Path

import pytest

from cvo.payload.selected_payload import select
from cvo.state.journal_format import UnreadableError
from cvo.state.payloads import format, index
from tests.support.examples import EXAMPLES
from tests.support.manifests import config_map, manifest, namespace, payload_of, secret

SAMPLE = json.loads((Path(__file__).parents[1] / "stored" / "payloads-1.json").read_text())
STATE = "openshift-cluster-version"


def packed_again(packed):
    stored = format.unpack(packed)
    selection = stored.load_options.over(payload_of(EXAMPLES / "release-1.0.0").selection)
    return format.pack(select(stored.release, selection), wait_for_all=stored.wait_for_all)


def test_a_release_comes_back_as_it_was():
    payload = payload_of(EXAMPLES / "release-1.1.0", namespace="elsewhere")
    stored = format.unpack(format.pack(payload, wait_for_all=True))
    again = select(stored.release, payload.selection)
    assert (again.included, again.release_id) == (payload.included, payload.release_id)
    assert (stored.load_options.namespace, stored.wait_for_all) == ("elsewhere", True)


@pytest.mark.parametrize("part", [each for each in SAMPLE if each["kind"] == "Secret"])
def test_no_field_of_format_1_is_lost(part):
    packed = base64.b64decode(part["data"]["part"])
    assert json.loads(gzip.decompress(packed_again(packed))) == json.loads(gzip.decompress(packed))


def test_a_newer_format_is_not_guessed_at():
    with pytest.raises(UnreadableError, match="format 2, from a newer cvo"):
        format.unpack(gzip.compress(b'{"format": 2}'))
    with pytest.raises(UnreadableError, match="format 2, from a newer cvo"):
        index.unpack({"data": {"format": "2"}})


def test_a_rollback_goes_to_a_payload_of_format_1(cluster):
    """The file is what a chart's install and update left, less the journal. It must never be made again."""
    version, ns = SAMPLE[0], "stored-sample"
    for obj in SAMPLE:
        cluster.apply(obj)
    cluster.request(
        "PUT", f"{cluster.path(version)}/status", cluster.get(version) | {"status": version["status"]}
    )
    cluster.apply(namespace(ns))
    cluster.apply(config_map("settings", ns, data={"version": "1.1.0", "tuned": "yes"}))

    run = cluster.roll_back("--name", "sample").wait()
    assert cluster.get(config_map("settings", ns))["data"] == {"version": "1.0.0", "tuned": "yes"}
    assert run.precedes("pre-rollback", "settings")
    assert not cluster.get(manifest("v1", "ServiceAccount", "pre-install", ns))
    assert not cluster.get(config_map("left-out", ns))


def test_only_the_last_few_are_kept_and_a_lost_one_is_stored_again(cluster, ns):
    def parts():
        return cluster.list(secret("any", STATE), labelSelector="cvo/payloads")

    def stored():
        return [each.version for each in index.unpack(cluster.get(config_map("cvo-payloads", STATE)))]

    versions = [f"1.0.{patch}" for patch in range(index.KEPT + 1)]
    for version in versions:
        cluster.roll(version, {"10_app": config_map("c", ns)})
    assert (stored(), len(parts())) == (versions[:0:-1], index.KEPT)
    for part in parts():
        cluster.delete(secret(part["metadata"]["name"], STATE))
    assert cluster.roll(versions[-1], {"10_app": config_map("c", ns)}).mode == "reconcile"
    assert len(parts()) == 1
