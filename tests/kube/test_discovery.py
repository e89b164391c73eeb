"""What the server serves, and how it lists that."""

from cvo.kube.client import METADATA_LIST, connect
from cvo.kube.connection_config import ConnectionOptions
from cvo.kube.discovery import Discovery
from cvo.kube.transport import JSON
from tests.support.manifests import crd
from tests.support.waiting import eventually


async def test_everything_has_each_kind_once_even_if_the_preferred_version_lacks_it(cluster, ns):
    group = f"{ns}.example.com"
    cluster.apply(crd(group, versions=("v1beta1", "v1")))
    cluster.apply(crd(group, versions=("v1alpha1", "v1beta1"), kind="Gadget"))

    def kinds_at(version):
        return cluster.request("GET", f"/apis/{group}/{version}", check=False).text

    eventually(lambda: "Widget" in kinds_at("v1") and "Gadget" in kinds_at("v1beta1"))
    eventually(lambda: f"{group}/v1alpha1" in cluster.request("GET", "/apis").text)
    eventually(lambda: f'"{group}/v1"' in cluster.request("GET", "/apis").text)
    async with connect(ConnectionOptions(cluster.kubeconfig)) as client:
        found = await Discovery(client).everything()
    ours = [(each.kind, each.api_version) for each in found if each.type.group == group]
    assert (ours, found[0].api_version) == ([("Widget", f"{group}/v1"), ("Gadget", f"{group}/v1beta1")], "v1")


async def test_an_empty_list_has_items_however_the_server_writes_it(cluster):
    """Of metadata it writes null. Kubernetes 1.29 leaves the field out for admission policies."""
    nothing = {"labelSelector": "cvo.example.com/absent"}
    async with connect(ConnectionOptions(cluster.kubeconfig)) as client:
        policies = await Discovery(client).resolve(cluster.policy_api(), "ValidatingAdmissionPolicy")
        pages = [await client.page(policies, "", nothing, accept) for accept in (JSON, METADATA_LIST)]
    assert [page["items"] for page in pages] == [[], []]
