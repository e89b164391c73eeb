"""OpenShift 4.20.0 and 4.22.0, against what upstream made of them."""

import asyncio
import json
import lzma
import re

import pytest
import yaml

from cvo.cli.render.plan import as_json
from cvo.kube.client import connect
from cvo.kube.connection_config import ConnectionOptions
from cvo.payload.capabilities import resolve
from cvo.payload.release import load_release
from cvo.payload.sources import read_tree
from cvo.payload.yaml_documents import decode, to_text
from cvo.plan.graph import Mode, build
from cvo.state.store import StateStore
from cvo.status.next_status import StatusInputs, Target, next_status
from cvo.times import now
from tests.support.api import CLUSTER_VERSION
from tests.support.clusters import local_cluster, needs_kubernetes
from tests.support.diagnoses import findings_of
from tests.support.graphs import graph as update_graph
from tests.support.graphs import promql, risk
from tests.support.manifests import config_map, manifest, operator, payload_of
from tests.support.runs import Resident
from tests.support.signing import web_store
from tests.support.waiting import eventually

VERSIONS = ["4.20.0", "4.22.0"]


def archive(reference, version):
    return reference / "releases" / f"{version}.tar.xz"


@pytest.mark.parametrize("version", VERSIONS)
def test_every_file_decodes_as_in_go(reference, version):
    expected = json.loads(
        lzma.decompress((reference / "upstream" / f"decoded-{version}.json.xz").read_bytes())
    )
    tree = read_tree(archive(reference, version))
    assert len(expected) > 500
    for path, documents in expected.items():
        ours = [document.value for document in decode(to_text(tree[path]()))]
        assert json.dumps(ours, sort_keys=True) == json.dumps(documents, sort_keys=True), path


def prerequisites(nodes, edges):
    """For each task's label, the labels of all that must end before it starts."""
    through = {}

    def upto(node):
        if node not in through:
            through[node] = frozenset(nodes[node]).union(*(upto(a) for a, b in edges if b == node))
        return through[node]

    return {
        label: upto(node) - set(labels[at:])
        for node, labels in nodes.items()
        for at, label in enumerate(labels)
    }


@pytest.mark.parametrize("version", VERSIONS)
def test_the_update_is_ordered_as_upstream_orders_it(reference, version):
    dot = (reference / "upstream" / f"graph-{version}.dot").read_text()
    task = r"(\w+) (?:\S*/)?(\S+) \((\d+) of (\d+)\)"
    nodes = {
        node: re.findall(task, label.replace("\\n", "\n"))
        for node, label in re.findall(r'(\d+) \[ label="([^"]*)"', dot)
    }
    theirs = prerequisites(nodes, re.findall(r"(\d+) -> (\d+)", dot))

    graph = build(payload_of(archive(reference, version)).tasks, Mode.UPDATE)
    ours = as_json(graph)["nodes"]
    labels = {
        each["id"]: [(t.kind.lower(), t.name, str(t.index), str(t.total)) for t in node.tasks]
        for each, node in zip(ours, graph.nodes, strict=True)
    }
    ours = prerequisites(labels, [(earlier, each["id"]) for each in ours for earlier in each["after"]])
    assert len(theirs) > 700
    assert ours.keys() == theirs.keys()
    assert [label for label in ours if ours[label] != theirs[label]] == []


def mismatches(cluster, reference, version):
    rows = [
        line.split("\t")
        for line in (reference / "upstream" / f"objects-{version}.tsv").read_text().splitlines()
    ]
    assert len(rows) > 100
    # A few manifests give a namespace to a kind that has none.
    rows = [
        (state, re.sub(r"/namespaces/[^/]+(?=/(clusterrole|securitycontext))", "", path))
        for state, path in rows
    ]
    return [
        (state, path)
        for state, path in rows
        if cluster.request("GET", path, check=False).ok != (state == "present")
    ]


def stored_payload(cluster):
    async def read():
        async with connect(ConnectionOptions(cluster.kubeconfig)) as client:
            payloads = StateStore(client).payloads
            newest = (await payloads.index())[0]
            assert newest.parts > 1
            return (await payloads.read(newest)).release

    return asyncio.run(read())


@pytest.mark.timeout(600)
@pytest.mark.cluster
@needs_kubernetes("1.33")
def test_one_installs_and_updates_to_the_other(reference, tmp_path):
    with local_cluster(tmp_path, simulate_operators=True, audit=False) as cluster:
        for version in VERSIONS:
            flags = [
                "--stand-ins",
                "--release-image",
                f"registry.example/release:{version}",
                "--timeout",
                "4m",
            ]
            run = cluster.spawn(archive(reference, version), *flags).wait()
            assert mismatches(cluster, reference, version) == []
        assert cluster.spawn(archive(reference, version), *flags).wait().changes == {}

        assert findings_of(cluster) == []
        assert (
            stored_payload(cluster).manifests
            == load_release(archive(reference, version), image=flags[2]).manifests
        )

        assert "serviceDiscoveryRole" not in run.warnings
        monitor = manifest(
            "monitoring.coreos.com/v1",
            "ServiceMonitor",
            "cluster-version-operator",
            "openshift-cluster-version",
        )
        assert cluster.get(monitor)["spec"]["serviceDiscoveryRole"] == "EndpointSlice"

        ours = cluster.status()
        theirs = json.loads((reference / "upstream" / "clusterversion-4.22.0.json").read_text())["status"]
        assert ours.keys() == theirs.keys()
        assert (ours["desired"], ours["capabilities"]) == (theirs["desired"], theirs["capabilities"])
        for key in ("version", "image", "state", "verified"):
            assert [entry[key] for entry in ours["history"]] == [entry[key] for entry in theirs["history"]]
        for wanted in theirs["conditions"]:
            # Upstream had not yet noticed that its deletions were over.
            if wanted["type"] not in ("Upgradeable", "RetrievedUpdates"):
                assert cluster.condition(wanted["type"]) | {"lastTransitionTime": ""} == wanted | {
                    "lastTransitionTime": ""
                }


def test_openshift_s_crds_are_left_alone_and_accept_our_status_whole(reference, own_cluster):
    cluster = own_cluster
    paths = sorted((reference / "upstream" / "crds").glob("*cluster-version-operator*"))
    definitions = [cluster.create(yaml.safe_load(path.read_text())) for path in paths]
    cluster.collection(CLUSTER_VERSION)
    metadata = {"url": "https://errata.invalid/1", "io.openshift.upgrades.graph.release.channels": "a,b"}
    cluster.roll("1.0.0", {"10_a": config_map("a")})
    release = cluster.release("3.0.0", {"10_a": [config_map("a"), operator("a", "3.0.0")]}, metadata=metadata)
    run = cluster.spawn(release, "--force", "--capabilities", "None")
    cluster.await_condition("Failing", "is not available")
    cluster.report("a", "3.0.0")
    assert "status" not in run.wait().warnings

    before = cluster.get(CLUSTER_VERSION)
    status = before["status"]
    assert (status["desired"]["url"], status["desired"]["channels"]) == (
        "https://errata.invalid/1",
        ["a", "b"],
    )
    assert "acceptedRisks" in status["history"][0]
    target = Target(
        "4.0.0", "i", "h", resolve(None, (), set()), "amd64", "https://a.invalid", ("a",), "risks"
    )
    fullest = before | {"status": next_status(before, StatusInputs(target, 1), now())}
    path = f"{cluster.path(before)}/status"
    assert (
        cluster.request("PUT", path, fullest, dryRun="All", fieldValidation="Strict").json()["status"]
        == fullest["status"]
    )
    cluster.spawn(release).wait()
    assert cluster.get(CLUSTER_VERSION) == before

    # This CRD drops the fields for accepted risks, and the operator must not keep sending them.
    images = {"3.0.0": status["desired"]["image"], "3.0.1": "b", "3.0.2": "c"}
    offers = update_graph(
        images, [("3.0.0", "3.0.1")], [("3.0.0", "3.0.2", risk("disk stall"), risk("B", promql("up")))]
    )
    with web_store(release, {"graph": offers}) as service:
        cluster.patch(CLUSTER_VERSION, {"spec": {"channel": "a", "upstream": f"{service.url}/graph"}})
        run = Resident(cluster.kubeconfig, release, resync=0.2)
        try:
            eventually(
                lambda: "no Prometheus" in str(cluster.status().get("conditionalUpdates")),
                lambda: run.warnings,
            )
            writes, asked = len(cluster.writes()), len(service.asked)
            eventually(lambda: len(service.asked) > asked + 4)
            assert [path for _, path in cluster.writes()[writes:] if "clusterversions" in path] == []
        finally:
            run.stop()
    assert [cluster.get(crd)["spec"] for crd in definitions] == [crd["spec"] for crd in definitions]
