"""Releases that share a cluster: whose an object is, and how it changes hands."""

import asyncio
import json
import uuid

import pytest

from cvo.apply.validation import ValidatedRequest
from cvo.errors import RefusedError, UsageError
from cvo.kube.client import Client, connect
from cvo.kube.connection_config import ConnectionOptions
from cvo.kube.errors import ApiError
from cvo.kube.resources import CONFIG_MAPS
from cvo.objects import condition
from cvo.state.names import ReleaseRef
from tests.engine.test_prune import fates
from tests.support.api import CLUSTER_VERSION
from tests.support.manifests import (
    CREATE_ONLY,
    DELETE,
    config_map,
    deployment,
    job,
    manifest,
    operator,
)
from tests.support.runs import Rollout
from tests.support.waiting import eventually

ANT, BEE = ReleaseRef("ant"), ReleaseRef("bee")


def managers(live):
    return {e["manager"] for e in live["metadata"].get("managedFields", ()) if not e.get("subresource")}


def version_of(cluster, ref):
    return cluster.get(CLUSTER_VERSION | {"metadata": {"name": ref.name}})


def history(cluster, ref):
    return [(entry["version"], entry["state"]) for entry in version_of(cluster, ref)["status"]["history"]]


def refusal(cluster, version, files, **settings):
    with pytest.raises(RefusedError) as caught:
        cluster.roll(version, files, **settings)
    return f"{caught.value} {caught.value.advice}"


def test_two_releases_update_at_once_and_only_their_own_operators_hold_them_back(cluster, ns):
    def files(ref, version):
        return {"10_a": [config_map(ref.name, ns, data={"v": version}), operator(ref.name, version)]}

    for version in ("1.0.0", "1.0.1"):
        runs = {ref: cluster.start(version, files(ref, version), ref=ref) for ref in (ANT, BEE)}
        for ref, run in runs.items():
            run.blocked(ref.name)
        for ref, run in runs.items():
            cluster.report(ref.name, version, Upgradeable=ref is ANT)
            run.wait()
    for ref in runs:
        assert history(cluster, ref) == [("1.0.1", "Completed"), ("1.0.0", "Completed")]
        assert managers(cluster.get(config_map(ref.name, ns))) == {f"cvo-release-{ref.name}"}
    assert cluster.get(CLUSTER_VERSION) is None

    plain = {"10_a": config_map("plain", ns)}
    cluster.roll("1.0.0", plain)
    cluster.roll("1.1.0", plain)
    cluster.roll("1.1.0", {"10_a": config_map("ant", ns)}, ref=ANT)
    assert "(cluster operator bee)" in refusal(cluster, "1.1.0", files(BEE, "1.1.0"), ref=BEE)
    cluster.report("nobodys", "1", Upgradeable=False)
    assert "(cluster operator nobodys)" in refusal(cluster, "1.2.0", plain)
    cluster.roll("1.2.0", {"10_a": config_map("ant", ns)}, ref=ANT)

    cluster.patch(CLUSTER_VERSION, {"metadata": {"annotations": {"cvo/paused": "false"}}})
    listed = json.loads(cluster.cvo("list", "-o", "json").stdout)["releases"]
    assert not any(each["paused"] for each in listed)
    assert [(each["name"], each["version"], each["state"], each["writer"]) for each in listed] == [
        ("ant", "1.2.0", "Completed", None),
        ("bee", "1.0.1", "Completed", None),
        ("version", "1.1.0", "Completed", None),
    ]


def test_another_releases_object_is_refused_before_any_write_even_with_force(cluster, ns):
    taken, empty = config_map("taken", ns, data={"by": "ant"}), manifest("v1", "ServiceAccount", "empty", ns)
    cluster.roll("1.0.0", {"10_a": taken}, ref=ANT)
    cluster.roll("1.0.0", {"10_a": empty})
    files = {"05_first": config_map("first", ns), "10_a": [taken | {"data": {"by": "bee"}}, empty]}
    folder = cluster.release("1.0.0", files)

    result = cluster.cvo("apply", "--payload", folder, "--name", "bee", "--force")
    assert result.returncode == 3
    assert f'0000_10_a_x.yaml:1: configmap "{ns}/taken": it belongs to the release "ant"' in result.stderr
    assert "--take-from ant" in result.stderr and "--take-from version" in result.stderr
    assert cluster.get(config_map("first", ns)) is None and version_of(cluster, BEE) is None

    shown = json.loads(cluster.cvo("diff", "--payload", folder, "--name", "bee", "-o", "json").stdout)
    changes = [(each["action"], each["owners"]) for level in shown["levels"] for each in level["changes"]]
    assert changes == [("create", []), ("fail", ["ant"]), ("fail", ["version"])]

    for annotations in (DELETE, CREATE_ONLY):
        marked = {"10_a": config_map("taken", ns, annotations=annotations)}
        assert 'belongs to the release "ant"' in refusal(cluster, "1.0.1", marked)
    with pytest.raises(UsageError, match='no release named "cat"') as caught:
        cluster.roll("1.0.0", files, ref=BEE, take_from=("cat",))
    assert "ant, version" in caught.value.advice

    cluster.reside("1.0.0", files, ref=BEE).await_event("Milestone", text="it belongs to the release")
    assert cluster.get(config_map("first", ns)) is None and cluster.get(taken)["data"] == {"by": "ant"}


def test_an_object_that_another_release_creates_after_the_check_is_not_taken(cluster, ns):
    wanted = config_map("wanted", ns, data={"by": "ant"})
    late = cluster.start(
        "1.0.0",
        {"10_a": [operator("gate", "1"), wanted | {"data": {"by": "bee"}}]},
        ref=BEE,
        install_by_levels=True,
    )
    late.blocked("gate")
    # As if both had passed the check before either had stored its plan.
    cluster.apply(CLUSTER_VERSION | {"metadata": {"name": "ant"}, "spec": {"clusterID": str(uuid.uuid4())}})
    cluster.apply(wanted, ANT.field_manager)
    cluster.report("gate", "1")
    assert 'it belongs to the release "ant"' in late.wait("failed").ending["blocked"][0]["message"]
    assert cluster.get(wanted)["data"] == {"by": "ant"}


def test_an_object_that_appears_between_the_read_and_the_write_is_not_overwritten(cluster, ns):
    async def create(value):
        async with connect(ConnectionOptions(cluster.kubeconfig)) as client:
            body = config_map("wanted", ns, data={"by": value})
            request = ValidatedRequest(Client(client.transport, manager=value), CONFIG_MAPS, body)
            return (await request.send_if_absent()).code

    assert asyncio.run(create("ant")) == 201
    with pytest.raises(ApiError) as caught:
        asyncio.run(create("bee"))
    assert caught.value.code == 409 and cluster.get(config_map("wanted", ns))["data"] == {"by": "ant"}


def test_a_hand_over_keeps_objects_running_and_moves_the_right_to_prune(cluster, ns):
    found = cluster.create(config_map("found", ns))
    moved = [
        config_map("settings", ns, data={"both": "1", "old": "1"}),
        config_map("once", ns, data={"a": "1"}, annotations=CREATE_ONLY),
        manifest("v1", "ServiceAccount", "empty", ns),
        config_map("found", ns, data={"a": "1"}),
        deployment("web", ns),
        job("migrate", ns),
    ]
    old = {"10_a": [config_map("stays", ns), *moved]}
    cluster.roll("1.0.0", old)
    cluster.patch(moved[0], {"data": {"edited": "1"}}, manager="kubectl-edit")
    before = [each["metadata"]["uid"] for each in (*map(cluster.get, moved), *cluster.pods(ns))]

    own = config_map("own", ns)
    new = {"10_a": [own, config_map("settings", ns, data={"both": "2"}), *moved[1:]]}
    cluster.roll("1.0.0", new, ref=ANT, take_from=("version",))
    assert [each["metadata"]["uid"] for each in (*map(cluster.get, moved), *cluster.pods(ns))] == before
    assert cluster.get(moved[0])["data"] == {"both": "2", "edited": "1"}
    for each in moved:
        assert managers(cluster.get(each)) - {"kubectl-edit"} == {ANT.field_manager}, each
    assert not cluster.roll("1.0.0", new, ref=ANT).changes

    assert refusal(cluster, "1.0.0", old).count('belongs to the release "ant"') == len(moved)
    left = fates(cluster.roll("1.0.1", {"10_a": config_map("stays", ns)}, prune=True))
    assert len(left) == len(moved) and all(map(cluster.get, moved))
    cluster.roll("1.0.1", {"10_a": own}, ref=ANT, prune=True)
    assert [each["metadata"]["name"] for each in filter(None, map(cluster.get, moved))] == ["found"]
    assert cluster.get(found)["metadata"]["uid"] == found["metadata"]["uid"]


def test_a_dropped_object_is_free_and_its_old_release_no_longer_prunes_it(cluster, ns):
    keep, moved = config_map("keep", ns), config_map("moved", ns, data={"old": "1"})
    cluster.roll("1.0.0", {"10_a": [keep, moved]}, ref=ANT)
    cluster.roll("1.0.1", {"10_a": keep}, ref=ANT)
    cluster.roll("1.0.0", {"10_a": moved | {"data": {"new": "1"}}})
    run = cluster.roll("1.0.1", {"10_a": keep}, ref=ANT, prune=True)
    assert 'the release "version" manages it now' in run.of("Pruned")[0]["why"]
    assert cluster.get(moved)["data"] == {"new": "1"}


def test_a_resident_stops_repairing_what_it_has_handed_over_and_keeps_the_rest(cluster, ns):
    keep, moved = config_map("keep", ns, data={"by": "ant"}), config_map("moved", ns, data={"by": "ant"})
    resident = cluster.reside("1.0.0", {"10_a": [keep, moved]}, ref=ANT).at_rest()
    cluster.roll("1.0.0", {"10_a": moved | {"data": {"by": "bee"}}}, ref=BEE, take_from=("ant",))
    cluster.patch(keep, {"data": {"by": "hand"}})
    resident.await_event("Repaired", "keep")
    resident.await_event("DriftHeld", "moved", "it belongs to the release")
    eventually(
        lambda: (
            'belongs to the release "bee"'
            in condition(version_of(cluster, ANT), "Failing").get("message", "")
        )
    )
    assert cluster.get(moved)["data"] == {"by": "bee"} and not resident.of("Repaired", "moved")


def test_a_job_that_has_run_and_gone_does_not_run_again_under_the_new_name(cluster, ns):
    migrate = job("migrate", ns)
    folder = cluster.release("1.0.0", {"10_a": [migrate, operator("app", "1.0.0")]})
    cluster.report("app", "1.0.0")
    Rollout(cluster.kubeconfig, folder).wait()
    cluster.delete(migrate)
    Rollout(cluster.kubeconfig, folder, ref=ANT, take_from=("version",)).wait()
    assert cluster.get(migrate) is None
    assert managers(cluster.get(operator("app", ""))) - {"someone"} == {ANT.field_manager}
