"""Installs a ValidatingAdmissionPolicy, at whichever API version the cluster serves."""

from cvo.errors import UsageError
from cvo.kube.client import Client
from cvo.kube.discovery import Discovery
from cvo.kube.resources import Resource
from cvo.kube.retry import retry_transient
from cvo.objects import Identity, Json
from cvo.state.names import DEFAULT_REF
from cvo.testing.runtime.cleanup import Cleanup

_GROUP = "admissionregistration.k8s.io"


async def serves_policies(client: Client) -> bool:
    return await _find_policies(client) is not None


async def install_policy(client: Client, cleanup: Cleanup, name: str, rules: Json) -> None:
    """Applies a policy that denies by `rules`, and its binding. The server takes a second to load them.

    Both are named `name`, as is the ConfigMap in cvo's namespace that the rules read as `params`.
    While there is no such ConfigMap, everything is allowed.
    """
    policies = await _find_policies(client)
    if policies is None:
        raise UsageError(
            f'the context "{client.transport.credentials.context}" does not serve ValidatingAdmissionPolicy, '
            "which this test needs",
            "Use Kubernetes 1.30 or later, or a cluster from `cvo cluster up`. On 1.29, give the API server "
            f"--feature-gates=ValidatingAdmissionPolicy=true and --runtime-config={_GROUP}/v1beta1=true.",
        )
    bindings = Resource(
        policies.api_version, "ValidatingAdmissionPolicyBinding", "validatingadmissionpolicybindings", False
    )
    policy = {"failurePolicy": "Ignore", "paramKind": {"apiVersion": "v1", "kind": "ConfigMap"}} | rules
    parameters = {"name": name, "namespace": DEFAULT_REF.namespace, "parameterNotFoundAction": "Allow"}
    binding = {"policyName": name, "validationActions": ["Deny"], "paramRef": parameters}
    for resource, spec in ((policies, policy), (bindings, binding)):
        cleanup.track(resource.api_version, Identity.of(resource.new(name)))
        await client.apply(resource, resource.new(name) | {"spec": spec})


async def _find_policies(client: Client) -> Resource | None:
    """The server lists v1 before v1beta1. An alpha version has other fields."""
    found = await retry_transient(lambda: Discovery(client).by_plural(_GROUP, "validatingadmissionpolicies"))
    return found if found and "alpha" not in found.api_version else None
