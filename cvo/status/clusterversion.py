"""The whole status of a ClusterVersion, from the one that it has and the facts of a pass."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from cvo.objects import Json, dig, holds, mappings
from cvo.payload.capabilities import Capabilities
from cvo.status import history, spec, upgradeable
from cvo.status.blockers import Assessment, Held, assess
from cvo.status.conditions import Conditions

_RETIRED_CONDITIONS = (
    "ImplicitlyEnabled",
    "UpgradeableAdminAckRequired",
    "UpgradeableClusterOperators",
    "UpgradeableClusterVersionOverrides",
    "UpgradeableDeletesInProgress",
    "UpgradeableUpgradeInProgress",
)


@dataclass(frozen=True, slots=True)
class Target:
    """The release being applied."""

    version: str
    image: str
    version_hash: str
    capabilities: Capabilities
    architecture: str
    url: str = ""
    channels: tuple[str, ...] = ()
    accepted_risks: str = ""


class Complaint(NamedTuple):
    reason: str
    message: str


@dataclass(frozen=True, slots=True)
class Remarks:
    """What the resident operator knows beyond the pass in hand."""

    generation: int = 0
    """The last that it has considered."""
    refusal: Complaint | None = None
    """Why another release is not the target."""
    fault: Complaint | None = None
    """Why it cannot do its work. With no reason, its own loop has failed."""


@dataclass(frozen=True, slots=True)
class Facts:
    target: Target
    generation: int
    """The ClusterVersion's generation when the pass began."""
    reconciling: bool = False
    completed: bool = False
    done: int = 0
    total: int = 0
    held: Sequence[Held] = ()
    sources: upgradeable.Sources = field(default_factory=upgradeable.Sources)
    remarks: Remarks = field(default_factory=Remarks)


def next_status(live: Json, facts: Facts, now: datetime) -> Json:
    target = facts.target
    status = dict(live.get("status") or {})
    conditions = Conditions(mappings(status, "conditions"), now)
    for name in _RETIRED_CONDITIONS:
        conditions.remove(name)
    _set_capabilities(conditions, target.capabilities)
    if facts.remarks.refusal:
        conditions.set("ReleaseAccepted", False, *facts.remarks.refusal)
    else:
        conditions.set("ReleaseAccepted", True, "PayloadLoaded", loaded(target))
    entries = history.record(
        mappings(status, "history"),
        target.version,
        target.image,
        completed=facts.completed,
        risks=target.accepted_risks,
        now=now,
    )
    progressing = not (facts.reconciling or facts.completed)
    invalid = _set_invalid(conditions, live)
    if facts.remarks.fault:
        _set_fault(conditions, facts.remarks.fault, target.version, progressing)
    else:
        done = history.last_completed(entries)
        conditions.set(
            "Available", bool(done), message=f"Done applying {done.get('version')}" if done else ""
        )
        assessment = assess(facts.held, now, reconciling=facts.reconciling)
        conditions.set("Failing", assessment.failing, assessment.failing_reason, assessment.failing_message)
        said = assessment.reason, _progress(facts, assessment)
        if invalid and assessment.failing != "True":
            opening = "Reconciling" if progressing else "Stopped at"
            said = "InvalidClusterVersion", f"{opening} {target.version}: the cluster version is invalid"
        conditions.set("Progressing", progressing, *said)
    if "RetrievedUpdates" not in conditions:
        conditions.set("RetrievedUpdates", False, "NoChannel", "The update channel has not been configured.")
    objection = upgradeable.objection(
        live.get("spec") or {}, target.version, facts.sources, progressing=progressing
    )
    _set_upgradeable(conditions, objection)

    optional = {"url": target.url, "channels": list(target.channels)}
    return (
        {"availableUpdates": None}
        | status
        | {
            "capabilities": _capabilities(target.capabilities),
            "conditions": conditions.to_list(),
            "desired": {"version": target.version, "image": target.image}
            | {k: v for k, v in optional.items() if v},
            "history": entries,
            "observedGeneration": facts.generation,
            "versionHash": target.version_hash,
        }
    )


def idle_status(live: Json, remarks: Remarks, sources: upgradeable.Sources, now: datetime) -> Json:
    """The status from a resident operator that has no release to apply. History is left alone."""
    status: Json = {"availableUpdates": None, "desired": {"version": "", "image": ""}, "versionHash": ""}
    status |= live.get("status") or {}
    conditions = Conditions(mappings(status, "conditions"), now)
    version, progressing = dig(status, "desired", "version"), holds(live, "Progressing")
    if remarks.refusal:
        conditions.set("ReleaseAccepted", False, *remarks.refusal)
    if remarks.fault:
        _set_fault(conditions, remarks.fault, version or "<unknown>", progressing)
    _set_invalid(conditions, live)
    _set_upgradeable(
        conditions, upgradeable.objection(live.get("spec") or {}, version, sources, progressing=progressing)
    )
    return status | {"conditions": conditions.to_list(), "observedGeneration": remarks.generation}


def refused_status(
    live: Json, refusal: Complaint, objection: upgradeable.Objection | None, now: datetime
) -> Json:
    """The status after preconditions refused a target. History and Progressing are left alone."""
    conditions = Conditions(mappings(live, "status", "conditions"), now)
    conditions.set("ReleaseAccepted", False, *refusal)
    _set_upgradeable(conditions, objection)
    return {**dig(live, "status"), "conditions": conditions.to_list()}


def named(version: str, image: str) -> str:
    return f'version="{version}" image="{image}"'


def loaded(target: Target) -> str:
    return f'Payload loaded {named(target.version, target.image)} architecture="{target.architecture}"'


def _set_fault(conditions: Conditions, fault: Complaint, version: str, progressing: bool) -> None:
    conditions.set("Failing", True, *fault)
    if fault.reason:
        opening = f"{'Unable to apply' if progressing else 'Error while reconciling'} {version}"
    else:
        opening = "Error ensuring the cluster version is up to date"
    if not fault.reason or "Available" not in conditions:
        conditions.set("Available", False)
    conditions.set("Progressing", progressing, fault.reason, f"{opening}: {fault.message}")


def _set_invalid(conditions: Conditions, live: Json) -> bool:
    if found := spec.problems(live):
        conditions.set("Invalid", True, "InvalidClusterVersion", spec.describe(found))
    else:
        conditions.remove("Invalid")
    return bool(found)


def _progress(facts: Facts, assessment: Assessment) -> str:
    version, detail = facts.target.version, assessment.detail
    if assessment.failing == "True":
        return f"{'Error while reconciling' if facts.reconciling else 'Unable to apply'} {version}: {detail}"
    if facts.reconciling or facts.completed:
        return f"Cluster version is {version}"
    if not facts.done:
        return f"Working towards {version}" + (f": {detail}" if detail else "")
    share = f"{facts.done} of {facts.total} done ({facts.done * 100 // facts.total}% complete)"
    return f"Working towards {version}: {share}" + (f", {detail}" if detail else "")


def _capabilities(capabilities: Capabilities) -> Json:
    lists = {"enabledCapabilities": capabilities.enabled, "knownCapabilities": capabilities.known}
    return {key: sorted(names) for key, names in lists.items() if names}


def _set_capabilities(conditions: Conditions, capabilities: Capabilities) -> None:
    name = "ImplicitlyEnabledCapabilities"
    if capabilities.implicit:
        message = (
            f"The following capabilities could not be disabled: {', '.join(sorted(capabilities.implicit))}"
        )
        conditions.set(name, True, "CapabilitiesImplicitlyEnabled", message)
    else:
        conditions.set(name, False, "AsExpected", "Capabilities match configured spec")


def _set_upgradeable(conditions: Conditions, objection: upgradeable.Objection | None) -> None:
    if objection:
        conditions.set("Upgradeable", False, objection.reason, objection.message)
    else:
        conditions.remove("Upgradeable")
