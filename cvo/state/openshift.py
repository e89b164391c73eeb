"""Tells a real OpenShift cluster from one to which cvo has only applied OpenShift's manifests."""

import asyncio

from cvo.kube.client import Client
from cvo.kube.resources import CLUSTER_VERSIONS, CRDS, DEPLOYMENTS, INFRASTRUCTURES, Resource
from cvo.kube.retry import retry_transient
from cvo.objects import Json, dig, mappings
from cvo.payload.exclusion_rules import UPSTREAM_OPERATOR
from cvo.state.names import DEFAULT_REF, ReleaseRef

_API_SERVICES = Resource("apiregistration.k8s.io/v1", "APIService", "apiservices", False)


async def sign_of_openshift(client: Client) -> str:
    """What only OpenShift's installer or its running operators leave, in words. Empty with no such sign."""

    async def get(resource: Resource, name: str, namespace: str = "") -> Json | None:
        return await retry_transient(lambda: client.get(resource, name, namespace))

    operator, version, crd, infrastructure, projects = await asyncio.gather(
        get(DEPLOYMENTS, UPSTREAM_OPERATOR.name, UPSTREAM_OPERATOR.namespace),
        get(CLUSTER_VERSIONS, DEFAULT_REF.name),
        get(CRDS, "clusterversions.config.openshift.io"),
        get(INFRASTRUCTURES, "cluster"),
        get(_API_SERVICES, "v1.project.openshift.io"),
    )
    is_theirs = dig(crd, "metadata", "annotations", "api-approved.openshift.io")
    signs = {
        "it has OpenShift's cluster-version-operator": operator,
        "cluster-version-operator has written its ClusterVersion": UPSTREAM_OPERATOR.name
        in _managers(version),
        "OpenShift's installer has filled in its Infrastructure": dig(
            infrastructure, "status", "infrastructureName"
        ),
        "it runs OpenShift's API server": dig(projects, "spec", "service"),
        "it has OpenShift's own ClusterVersion CRD, which cvo did not apply": is_theirs
        and not any(map(ReleaseRef.of_manager, _managers(crd))),
    }
    return next((words for words, found in signs.items() if found), "")


def _managers(live: Json | None) -> list[str]:
    return [entry.get("manager", "") for entry in mappings(live, "metadata", "managedFields")]
