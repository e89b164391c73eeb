"""Requests for signed release images, from `oc`, `cvo upgrade` and the spec, with a real registry."""

import subprocess
from types import SimpleNamespace

import pytest

from cvo.operator.settings import UpdateSettings
from cvo.signatures.claims import claim
from cvo.signatures.stores import add_to_store
from cvo.times import now
from tests.support.api import CLUSTER_VERSION
from tests.support.gpg import running_gpg
from tests.support.graphs import graph, risk
from tests.support.manifests import config_map, operator
from tests.support.readers import read
from tests.support.registry import running_registry
from tests.support.signing import Signer, web_store
from tests.support.tools import tool
from tests.support.waiting import eventually


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    with running_registry(tmp_path_factory.mktemp("registry")) as running:
        yield running


@pytest.fixture
def shop(cluster, ns, registry, tmp_path, monkeypatch):
    """A vendor with a key, a signature store, a registry and an update service, and a cluster at 1.0.0."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    signer, answers, images = Signer(tmp_path), {}, {}
    with web_store(tmp_path, answers) as store:

        def files(version, **more):
            return {
                "10_app": [config_map("c", ns, data={"version": version}), signer.config_map(store.url)],
                **more,
            }

        def publish(version, signed_by=signer, **more):
            images[version] = registry.push(
                cluster.release(version, files(version, **more)), f"{ns}:{version}"
            )
            if signed_by:
                signed_by.sign(images[version], tmp_path)
            return images[version]

        def reside(**updates):
            settings = UpdateSettings(f"{store.url}/graph", **updates)
            return cluster.reside("1.0.0", files("1.0.0"), image=images["1.0.0"], updates=settings)

        def offer(edges=(), conditional=()):
            answers["graph"] = graph(images, edges, conditional)

        def version():
            return cluster.get(config_map("c", ns))["data"]["version"]

        publish("1.0.0")
        yield SimpleNamespace(
            publish=publish, reside=reside, offer=offer, version=version, images=images, signer=signer
        )


def ask(cluster, **request):
    cluster.patch(CLUSTER_VERSION, {"spec": {"desiredUpdate": dict.fromkeys(("version", "force")) | request}})


def await_head(cluster, version, state="Completed"):
    eventually(lambda: cluster.history()[:1] == [(version, state)], cluster.status)
    return cluster.status()["history"][0]


def await_offer(cluster, version):
    def check():
        status = cluster.status()
        return version in str([status.get("availableUpdates"), status.get("conditionalUpdates")])

    eventually(check, cluster.status)


def test_oc_adm_upgrade_drives_it(cluster, shop):
    def oc(*args):
        command = [tool("oc"), "--kubeconfig", cluster.kubeconfig, "--cache-dir=", "adm", "upgrade", *args]
        result = subprocess.run(command, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        return result.stdout

    for version in ("1.0.1", "1.0.2", "1.0.3", "1.0.4", "1.0.5"):
        shop.publish(version)
    unsigned = shop.publish("1.0.6", signed_by=None)
    edges = [("1.0.0", "1.0.1"), ("1.0.1", "1.0.2"), ("1.0.1", "1.0.3")]
    shop.offer(edges, [("1.0.0", "1.0.4", risk("DiskStall")), ("1.0.3", "1.0.4", risk("DiskStall"))])
    shop.reside().at_rest()

    oc("channel", "stable")
    await_offer(cluster, "1.0.1")
    listing = oc("--include-not-recommended")
    for words in (
        "Cluster version is 1.0.0",
        "Channel: stable",
        shop.images["1.0.1"],
        "DiskStall may happen.",
    ):
        assert words in listing

    oc("--to", "1.0.1")
    head = await_head(cluster, "1.0.1")
    assert (head["verified"], head["image"], head.get("acceptedRisks")) == (True, shop.images["1.0.1"], None)
    await_offer(cluster, "1.0.3")
    oc("--to-latest")
    await_head(cluster, "1.0.3")
    await_offer(cluster, "1.0.4")
    oc("--to", "1.0.4", "--allow-not-recommended")
    assert "Update from 1.0.3 to 1.0.4 is not recommended" in await_head(cluster, "1.0.4")["acceptedRisks"]
    oc("--to-image", shop.images["1.0.5"], "--allow-explicit-upgrade")
    assert '"UnknownUpdate"' in await_head(cluster, "1.0.5")["acceptedRisks"]

    oc("--to-image", unsigned, "--allow-explicit-upgrade")
    assert cluster.await_condition("ReleaseAccepted", "cannot be verified")["reason"] == "RetrievePayload"
    assert (shop.version(), cluster.condition("Failing")["status"]) == ("1.0.5", "False")
    oc("--clear")
    cleared = cluster.await_condition("ReleaseAccepted", "Payload loaded")
    assert cleared["message"] == f'Payload loaded version="1.0.5" image="{shop.images["1.0.5"]}"'
    oc("--to-image", unsigned, "--allow-explicit-upgrade", "--force")
    head = await_head(cluster, "1.0.6")
    assert (head["verified"], "the update was forced" in head["acceptedRisks"]) == (False, True)
    assert ([version[-1] for version, _ in cluster.history()], shop.version()) == (list("654310"), "1.0.6")


def test_cvo_upgrade_drives_it_and_waits(cluster, shop):
    def upgrade(*args, code=0):
        result = cluster.cvo("upgrade", *args)
        assert result.returncode == code, result.stderr
        return result.stdout + result.stderr

    for version in ("1.0.1", "1.0.2", "3.0.0"):
        shop.publish(version)
    shop.offer([("1.0.0", "1.0.1")], [("1.0.1", "1.0.2", risk("DiskStall"))])
    run = shop.reside().at_rest()
    upgrade("--channel", "stable")
    await_offer(cluster, "1.0.1")
    assert "not among the updates: 1.0.1" in upgrade("--to", "1.0.9", code=2)
    assert "Cluster version is 1.0.1" in upgrade("--to-latest", "--wait")
    await_offer(cluster, "1.0.2")
    assert "DiskStall may happen" in upgrade("--to", "1.0.2", code=3)
    assert "MajorVersionUpdate" in upgrade("--to-image", shop.images["3.0.0"], "--wait", code=3)
    upgrade("--clear")
    run.stop()
    assert "no resident operator" in upgrade("--to", "1.0.2", "--force", code=3)
    assert "desiredUpdate" not in cluster.get(CLUSTER_VERSION)["spec"]


def test_asking_again_after_a_fix_is_judged_anew(cluster, shop, tmp_path, monkeypatch):
    monkeypatch.setattr("cvo.operator.background_fetch._FIRST_PAUSE", 3600)
    image = shop.publish("1.0.1", signed_by=None)
    shop.reside().at_rest()
    refused = cluster.cvo("upgrade", "--to-image", image, "--wait")
    assert (refused.returncode, "cannot be verified" in refused.stderr) == (3, True)
    shop.signer.sign(image, tmp_path)
    again = cluster.cvo("upgrade", "--to-image", image, "--wait")
    assert (again.returncode, shop.version()) == (0, "1.0.1"), again.stderr


def test_a_refused_release_changes_nothing_and_the_current_one_is_still_kept(
    cluster, ns, shop, registry, tmp_path
):
    shop.publish("1.0.1", signed_by=Signer(tmp_path / "stranger"))
    shop.publish("1.0.2")
    stolen = shop.publish("1.0.3", signed_by=None)
    add_to_store(tmp_path, stolen.rpartition("@")[2], shop.signer.signature(shop.images["1.0.2"]))
    with running_gpg() as gpg:
        key, (_, _, digest) = gpg.key("old"), shop.publish("1.0.5", signed_by=None).rpartition("@")
        shop.signer.public_key += gpg("--armor", "--export", key).decode()
        add_to_store(tmp_path, digest, gpg.sign(key, claim("any", digest, now()), "--default-sig-expire=1d"))
    layer = registry.blob(registry.manifest(shop.publish("1.0.4"))["layers"][-1]["digest"])
    layer.write_bytes(layer.read_bytes()[:9] + b"!" + layer.read_bytes()[10:])  # It still unpacks.
    run = shop.reside().at_rest()
    for count, (version, request, reason, words) in enumerate(
        [
            ("1.0.1", {}, "RetrievePayload", "which is not in the keyring"),
            ("1.0.3", {}, "RetrievePayload", shop.images["1.0.2"].rpartition("@")[2]),
            ("1.0.5", {}, "RetrievePayload", "the signature expired"),
            ("1.0.4", {}, "RetrievePayload", "Unable to download"),
            ("1.0.2", {"version": "1.0.9", "force": True}, "VerifyPayloadVersion", "1.0.2 does not match"),
        ]
    ):
        ask(cluster, image=shop.images[version], **request)
        refusal = cluster.await_condition("ReleaseAccepted", f'{shop.images[version]}" failure=')
        assert (refusal["status"], refusal["reason"], words in refusal["message"]) == (
            "False",
            reason,
            True,
        ), refusal
        cluster.delete(config_map("c", ns))
        eventually(lambda: len(run.of("Repaired")) > count)  # noqa: B023
    assert (cluster.history(), shop.version(), run.modes) == ([("1.0.0", "Completed")], "1.0.0", ["install"])


def test_a_request_waits_for_its_preconditions_may_be_retargeted_and_is_not_undone(cluster, shop):
    for version in ("1.1.0", "1.1.1"):
        shop.publish(version, **{"20_gate": operator("gate", version)})
    cluster.report("gate", "1.0.0", Upgradeable=False, message="Drain first")
    cluster.apply(
        CLUSTER_VERSION | {"spec": {"clusterID": "", "desiredUpdate": {"image": shop.images["1.1.0"]}}}
    )
    run = shop.reside()
    cluster.await_condition("ReleaseAccepted", "Drain first")
    await_head(cluster, "1.0.0")
    cluster.report("gate", "1.0.0", Upgradeable=True)
    cluster.await_condition("Progressing", "Working towards 1.1.0")

    ask(cluster, image=shop.images["1.1.1"])
    assert "MinorVersionClusterUpdateInProgress" in await_head(cluster, "1.1.1", "Partial")["acceptedRisks"]
    cluster.patch(CLUSTER_VERSION, {"spec": {"desiredUpdate": None}})
    run.stop()
    again = shop.reside()  # It has only 1.0.0, and pulls what history names.
    again.blocked("gate")
    cluster.report("gate", "1.1.1")
    assert await_head(cluster, "1.1.1")["verified"]
    assert cluster.history()[1:] == [("1.1.0", "Partial"), ("1.0.0", "Completed")]
    assert (again.modes, shop.version()) == (["update"], "1.1.1")


def test_auto_update_walks_the_graph_and_unsigned_releases_need_the_flag(cluster, shop):
    for version in ("1.0.1", "1.0.2", "1.0.3"):
        shop.publish(version, signed_by=None)
    shop.offer([("1.0.0", "1.0.1"), ("1.0.1", "1.0.2")], [("1.0.2", "1.0.3", risk("DiskStall"))])
    first = shop.reside().at_rest()
    cluster.patch(CLUSTER_VERSION, {"spec": {"channel": "stable"}})
    await_offer(cluster, "1.0.1")
    first.stop()
    read(cluster, "pause")
    shop.offer([("1.0.0", "1.0.1"), ("1.0.0", "1.0.2")])
    paused = shop.reside(automatic=True, allow_unsigned=True)
    await_offer(cluster, "1.0.2")
    paused.stop()
    assert not cluster.get(CLUSTER_VERSION)["spec"].get("desiredUpdate")
    shop.offer([("1.0.0", "1.0.1"), ("1.0.1", "1.0.2")], [("1.0.2", "1.0.3", risk("DiskStall"))])
    read(cluster, "resume")
    shop.reside(automatic=True, allow_unsigned=True)
    assert not await_head(cluster, "1.0.2")["verified"]
    await_offer(cluster, "1.0.3")
    assert cluster.history() == [(version, "Completed") for version in ("1.0.2", "1.0.1", "1.0.0")]

    cluster.roll_back().wait()
    shop.publish("1.0.2-rc.1", signed_by=None)
    shop.offer([("1.0.1", "1.0.2"), ("1.0.1", "1.0.2-rc.1")])
    cluster.patch(CLUSTER_VERSION, {"spec": {"channel": "fast"}})
    await_head(cluster, "1.0.2-rc.1")
    assert [version for version, _ in cluster.history()[:3]] == ["1.0.2-rc.1", "1.0.1", "1.0.2"]


def test_a_successor_with_no_name_for_its_release_knows_it_from_history(cluster, ns):
    files = {"10_app": config_map("c", ns)}
    cluster.roll("1.0.0", files, image="app.invalid/release:1.0.0")
    assert cluster.reside("1.0.0", files).at_rest().modes == ["reconcile"]
    assert len(cluster.history()) == 1
