"""Finds the custom resource whose finalizer only a given workload could remove.

A finalizer does not name its operator. But an operator needs the right to write the object.
"""

from collections.abc import Callable, Iterable

from cvo.deletion.dependents import Dependents, Search
from cvo.kube.client import Client
from cvo.kube.resources import Resource
from cvo.objects import CLUSTER_ROLE, POD_SPECS, WORKLOADS, Identity, Json, dig
from cvo.payload.kinds import is_built_in

_REVIEWS = Resource("authorization.k8s.io/v1", "SubjectAccessReview", "subjectaccessreviews", False)
_OF_GARBAGE_COLLECTOR = ("foregroundDeletion", "orphan")

Account = tuple[str, str]
"""A ServiceAccount's namespace and name."""


def finalizers_of(live: Json) -> list[str]:
    return [name for name in live["metadata"].get("finalizers") or () if name not in _OF_GARBAGE_COLLECTOR]


def may_serve_operator(identity: Identity, workload: Identity) -> bool:
    """Whether an operator that runs as that workload may need the object, or is that object."""
    if identity.type in WORKLOADS or not is_built_in(identity.type):
        return identity == workload
    return identity.namespace in ("", workload.namespace) or identity.group == CLUSTER_ROLE.group


def account_of(workload: Json, namespace: str) -> Account:
    pod = dig(workload, *POD_SPECS[Identity.of(workload).type])
    return namespace, str(dig(pod, "serviceAccountName") or "default")


async def needing(
    client: Client,
    dependents: Dependents,
    kinds: Iterable[Resource],
    account: Account,
    staying: Callable[[], Iterable[Account]],
    ignored: Callable[[Identity], bool],
) -> str:
    """Such an object, in words. `staying` gives the accounts of the workloads that the release keeps."""
    resources, asked = {resource.type: resource for resource in kinds}, set()
    searches = (Search(resource, "", finalizers_of) for resource in resources.values())
    for identity, item in await dependents.listed(searches):
        place = resources[identity.type], identity.namespace
        if place in asked or ignored(identity):
            continue
        asked.add(place)
        may_be_operator = await any_may_write(client, [account], *place)
        if may_be_operator and not await any_may_write(client, staying(), *place):
            return f"{identity}, which has the finalizer {finalizers_of(item)[0]}"
    return ""


async def any_may_write(
    client: Client, accounts: Iterable[Account], resource: Resource, namespace: str
) -> bool:
    for home, name in accounts:
        for verb in ("update", "patch"):
            request = {"verb": verb, "group": resource.type.group, "resource": resource.plural}
            spec = {
                "user": f"system:serviceaccount:{home}:{name}",
                "groups": [
                    "system:authenticated",
                    "system:serviceaccounts",
                    f"system:serviceaccounts:{home}",
                ],
                "resourceAttributes": request | {"namespace": namespace},
            }
            review = {"apiVersion": _REVIEWS.api_version, "kind": _REVIEWS.kind, "spec": spec}
            reply = await client.transport.request("POST", _REVIEWS.path(), None, review)
            if dig(reply.body, "status", "allowed"):
                return True
    return False
