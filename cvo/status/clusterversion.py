"""The whole status of a ClusterVersion, from the one that it has and the facts of a pass."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime

from cvo.objects import Json, dig, mappings
from cvo.payload.capabilities import Capabilities
from cvo.status import history, upgradeable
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


def next_status(live: Json, facts: Facts, now: datetime) -> Json:
    target = facts.target
    status = dict(live.get("status") or {})
    conditions = Conditions(mappings(status, "conditions"), now)
    for name in _RETIRED_CONDITIONS:
        conditions.remove(name)
    _set_capabilities(conditions, target.capabilities)
    loaded = f'Payload loaded {_named(target.version, target.image)} architecture="{target.architecture}"'
    conditions.set("ReleaseAccepted", True, "PayloadLoaded", loaded)
    if facts.completed:
        conditions.set("Available", True, message=f"Done applying {target.version}")
    elif "Available" not in conditions:
        conditions.set("Available", False)
    assessment = assess(facts.held, now, reconciling=facts.reconciling)
    conditions.set("Failing", assessment.failing, assessment.failing_reason, assessment.failing_message)
    progressing = not (facts.reconciling or facts.completed)
    conditions.set("Progressing", progressing, assessment.reason, _progress(facts, assessment))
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
            "history": history.record(
                mappings(status, "history"),
                target.version,
                target.image,
                completed=facts.completed,
                risks=target.accepted_risks,
                now=now,
            ),
            "observedGeneration": facts.generation,
            "versionHash": target.version_hash,
        }
    )


def refused_status(
    live: Json, target: Target, findings: str, objection: upgradeable.Objection | None, now: datetime
) -> Json:
    """The status after preconditions refused a target. History and Progressing are left alone."""
    conditions = Conditions(mappings(live, "status", "conditions"), now)
    message = f"Preconditions failed for payload loaded {_named(target.version, target.image)}: {findings}"
    conditions.set("ReleaseAccepted", False, "PreconditionChecks", message)
    _set_upgradeable(conditions, objection)
    return {**dig(live, "status"), "conditions": conditions.to_list()}


def _named(version: str, image: str) -> str:
    return f'version="{version}" image="{image}"'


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
