"""The reasons for which a cluster should not move to another minor or major version."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from cvo.objects import Identity, Json, condition, mappings
from cvo.status.conditions import Condition

_GATE = re.compile(r"ack-([0-9]+\.[0-9]+)-[^-]")


@dataclass(frozen=True, slots=True)
class UpgradeInputs:
    """What the cluster says, beyond the ClusterVersion itself."""

    operators: Sequence[Json] = ()
    deleting: Sequence[Identity] = ()
    admin_gates: Mapping[str, str] = field(default_factory=dict)
    admin_acks: Mapping[str, str] = field(default_factory=dict)


def has_overrides(spec: Json) -> bool:
    return any(override.get("unmanaged") for override in mappings(spec, "overrides"))


def upgrade_blocker(
    spec: Json, version: str, inputs: UpgradeInputs, *, progressing: bool
) -> Condition | None:
    """What the Upgradeable=False condition says, or None where it should be absent."""
    found = list(_blockers(spec, version, inputs, progressing))
    if len(found) <= 1:
        return found[0] if found else None
    bullets = "".join(f"\n* {item.message}" for item in found)
    opening = "Cluster should not be upgraded between minor or major versions for multiple reasons:"
    return Condition("MultipleReasons", opening + bullets)


def _blockers(spec: Json, version: str, inputs: UpgradeInputs, progressing: bool) -> Iterator[Condition]:
    if progressing:
        message = "An update is already in progress and the details are in the Progressing condition."
        yield Condition("ClusterVersionUpdating", message)
    if has_overrides(spec):
        yield Condition(
            "ClusterVersionOverrides",
            "Disabling ownership via cluster version overrides prevents updates between minor or major "
            "versions. Remove the unmanaged entries of spec.overrides first.",
        )
    if inputs.deleting:
        yield Condition(
            "ResourceDeletionInProgress",
            "Cluster minor or major version upgrades are not allowed while resource deletions are in "
            f"progress; resources={','.join(sorted(map(str, inputs.deleting)))}",
        )
    yield from _admin_gates(version, inputs)
    yield from _operators(inputs.operators)


def _admin_gates(version: str, inputs: UpgradeInputs) -> Iterator[Condition]:
    for key, text in sorted(inputs.admin_gates.items()):
        gate = _GATE.match(key)
        if gate is None:
            message = f'admin-gates configmap gate "{key}" is invalid: it must read ack-MAJOR.MINOR-NAME'
        elif gate[1].split(".") != version.split(".")[:2]:
            continue
        elif not text:
            message = f"admin-gates configmap gate {key} must contain a non-empty value."
        elif inputs.admin_acks.get(key) != "true":
            message = (
                f'{text} (To acknowledge, set {key} to "true" in configmap openshift-config/admin-acks.)'
            )
        else:
            continue
        yield Condition("AdminAckRequired", message)


def _operators(operators: Iterable[Json]) -> Iterator[Condition]:
    for operator in sorted(operators, key=lambda operator: operator["metadata"]["name"]):
        found = condition(operator, "Upgradeable")
        if found.get("status") == "False":
            name = operator["metadata"]["name"]
            said = found.get("message") or found.get("reason") or "It gives no reason."
            yield Condition("ClusterOperatorNotUpgradeable", f"{said} (cluster operator {name})")
