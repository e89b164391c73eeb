"""OpenShift's optional capabilities: which are known, requested and enabled."""

from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass

from cvo.errors import UsageError
from cvo.objects import Json
from cvo.text import comma_separated

ANNOTATION = "capability.openshift.io/name"

# Each baseline holds all those above it.
_ADDED_BY = {
    "None": (),
    "v4.11": ("baremetal", "marketplace", "openshift-samples", "MachineAPI"),
    "v4.12": ("Console", "Insights", "Storage", "CSISnapshot"),
    "v4.13": ("NodeTuning",),
    "v4.14": ("Build", "DeploymentConfig", "ImageRegistry"),
    "v4.15": ("OperatorLifecycleManager", "CloudCredential"),
    "v4.16": ("Ingress", "CloudControllerManager"),
    "v4.17": (),
    "v4.18": ("OperatorLifecycleManagerV1",),
    "vCurrent": ("CompatibilityRequirements", "ClusterAPI"),
}
BASELINES = {
    name: frozenset(capability for added in list(_ADDED_BY.values())[: index + 1] for capability in added)
    for index, name in enumerate(_ADDED_BY)
}
ALL = BASELINES["vCurrent"]

# These exist only while one of their feature gates is on.
_GATES = {
    "ClusterAPI": {"ClusterAPIMachineManagement"},
    "CompatibilityRequirements": {"ClusterAPIMachineManagement", "CRDCompatibilityRequirementOperator"},
}


@dataclass(frozen=True, slots=True)
class Capabilities:
    known: frozenset[str]
    enabled: frozenset[str]
    implicit: frozenset[str]
    """Enabled though not requested, because a capability in use cannot be switched off."""


def required(annotations: Mapping[str, str]) -> frozenset[str]:
    names = annotations.get(ANNOTATION)
    return frozenset(names.split("+") if names else ())


def resolve(spec: Json | None, in_use: Iterable[str], gates: Set[str]) -> Capabilities:
    """`spec` is the ClusterVersion's `spec.capabilities`."""
    spec = spec or {}
    known = frozenset(name for name in ALL if name not in _GATES or _GATES[name] & gates)
    baseline = BASELINES.get(spec.get("baselineCapabilitySet") or "vCurrent", ALL)
    requested = known & baseline.union(spec.get("additionalEnabledCapabilities") or ())
    implicit = known.intersection(in_use) - requested
    return Capabilities(known, requested | implicit, implicit)


def parse_flag(text: str) -> Json:
    """`spec.capabilities` from a comma list of capabilities and at most one baseline."""
    items = sorted(set(comma_separated(text)))
    baselines = [item for item in items if item in BASELINES]
    if unknown := [item for item in items if item not in BASELINES and item not in ALL]:
        raise UsageError(
            f"--capabilities names {', '.join(unknown)}, which is not a capability or a baseline",
            f"Baselines: {', '.join(BASELINES)}. Capabilities: {', '.join(sorted(ALL))}.",
        )
    if len(baselines) > 1:
        raise UsageError(f"--capabilities names more than one baseline: {', '.join(baselines)}")
    return {
        "baselineCapabilitySet": baselines[0] if baselines else "None",
        "additionalEnabledCapabilities": [item for item in items if item in ALL],
    }
