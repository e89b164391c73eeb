"""What changes from the cluster's last Plan to a new one: whether they are related, and what is left out."""

import re
from collections import Counter
from collections.abc import Iterator

from cvo.objects import CRD, NAMESPACE, Identity, Kind
from cvo.payload.release import LoadedRelease
from cvo.plan.model import Plan
from cvo.text import counted

# What unrelated releases often define alike: for each kind, the names.
_SHARED = {
    NAMESPACE: ".*",
    CRD: ".*",
    Kind("", "ConfigMap"): r"kube-root-ca\.crt|openshift-service-ca\.crt",
    Kind("", "LimitRange"): ".*",
    Kind("", "Node"): ".*",
    Kind("", "ResourceQuota"): ".*",
    Kind("", "Secret"): "regcred|.*pull-?secret",
    Kind("", "ServiceAccount"): "default",
    Kind("cert-manager.io", "ClusterIssuer"): ".*",
    Kind("networking.k8s.io", "NetworkPolicy"): "default(-.*)?|deny-all.*",
    Kind("operators.coreos.com", "OperatorGroup"): ".*",
    Kind("storage.k8s.io", "CSIDriver"): ".*",
}


def is_shared(identity: Identity) -> bool:
    """A PriorityClass, a StorageClass and every other class serve the whole cluster."""
    is_class = identity.kind.endswith("Class") and not identity.namespace
    return is_class or bool(re.fullmatch(_SHARED.get(identity.type, ""), identity.name))


def are_related(earlier: Plan, plan: Plan) -> bool:
    """Whether `plan` is a later release of the same thing, and so may prune what `earlier` had."""
    common = earlier.task_of.keys() & (plan.task_of.keys() | left_out(earlier, plan).keys())
    return len(common) == len(earlier.task_of) or not all(map(is_shared, common))


def left_out(earlier: Plan, plan: Plan) -> dict[Identity, str]:
    """The objects that the release still has a manifest for, but no longer selects, and why."""
    why: dict[Identity, str] = {}
    for one in plan.excluded:
        why[one.identity] = why[one.identity._replace(namespace=one.namespace or plan.namespace)] = one.why
    kept = (key for key, tasks in earlier.applying.items() if any(task.stays for task in tasks))
    return {key: why[key] for key in kept if key in why and key not in plan.task_of}


def left_behind(earlier: Plan, plan: Plan) -> list[Identity]:
    """The objects that stay in the old namespace, when manifests that name none go to a new one."""
    old, new = earlier.namespace, plan.namespace
    if not old or old == new or not any(task.namespace == new for task in plan.tasks):
        return []
    return [key for key in earlier.applying if key.namespace == old and key not in plan.task_of]


def infer_namespace(earlier: Plan, release: LoadedRelease) -> str:
    """For an early journal: where its Plan put the manifests that name no namespace. It may not show."""
    named = {manifest.identity for manifest in release.manifests}
    placed = (key for key in earlier.task_of if key not in named and key._replace(namespace="") in named)
    places = Counter(key.namespace for key in placed)
    return max(places, key=places.__getitem__, default="")


def changes_to_warn_of(earlier: Plan, plan: Plan) -> Iterator[str]:
    behind = left_behind(earlier, plan)
    if behind:
        yield (
            f'the namespace changes from "{earlier.namespace}" to "{plan.namespace}". Manifests that name '
            f'none are applied in "{plan.namespace}", and nothing is moved. Left in "{earlier.namespace}", '
            f"and never pruned: {_some(behind)}. To go back, pass -n {earlier.namespace}"
        )
    elif not are_related(earlier, plan):
        common = [key for key in earlier.task_of if key in plan.task_of]
        apart = f", apart from what any release may define ({_some(common)})" if common else ""
        yield (
            f"this release shares no object with the cluster's release {earlier.version}{apart}. "
            "This one takes its place in the history, and its objects stay. To keep two releases in one "
            "cluster, give each its own --name"
        )
    if dropped := left_out(earlier, plan):
        first, why = next(iter(dropped.items()))
        back = f". To go back, pass --profile {earlier.profile}" if earlier.profile != plan.profile else ""
        yield (
            f"this run leaves out {counted(len(dropped), 'manifest')} that the last run applied: "
            f"{_some(list(dropped))}. What is left out is no longer updated, and is never pruned. "
            f"The {first} is left out because {why}{back}"
        )


def _some(identities: list[Identity]) -> str:
    more = f" and {len(identities) - 5} more" if identities[5:] else ""
    return ", ".join(identity.ref for identity in identities[:5]) + more
