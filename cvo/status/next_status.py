"""The whole status of a ClusterVersion, from the one that it has and the progress of a rollout."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime

from cvo.objects import Json, condition, dig, holds, mappings
from cvo.payload.capabilities import Capabilities
from cvo.payload.metadata import own_architecture
from cvo.payload.selected_payload import Payload
from cvo.status import history, spec, upgradeable
from cvo.status.conditions import Condition, Conditions
from cvo.status.failing_condition import Assessment, BlockedSince, assess
from cvo.status.paused_condition import PAUSED, LevelStop, PauseStatus, set_paused, set_stopped

_MOST_NAMED = 50
_LISTS = ("availableUpdates", "conditionalUpdates", "conditionalUpdateRisks")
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
    verified: bool = False

    @classmethod
    def of(cls, payload: Payload, accepted_risks: str) -> "Target":
        release, metadata = payload.release, payload.release.metadata
        return cls(
            release.version,
            release.image,
            payload.version_hash,
            payload.capabilities,
            "Multi" if metadata.multi_architecture else own_architecture(),
            metadata.url,
            metadata.channels,
            accepted_risks,
        )


@dataclass(frozen=True, slots=True)
class AvailableUpdates:
    """What the update service says of one version."""

    version: str
    fields: Json
    """The status's lists of updates and risks."""
    problem: Condition | None
    node: Json
    """That version's own, in the graph."""


@dataclass(frozen=True, slots=True)
class ControllerStatus:
    """What cvo knows beyond the current rollout."""

    generation: int = 0
    """The last that it has considered."""
    refusal: Condition | None = None
    """Why another release is not the target."""
    failure: Condition | None = None
    """Why it cannot do its work. With no reason, its own loop has failed."""
    pause: PauseStatus | None = None


@dataclass(frozen=True, slots=True)
class StatusInputs:
    target: Target
    generation: int
    """The ClusterVersion's generation when the rollout began."""
    reconciling: bool = False
    completed: bool = False
    done: int = 0
    total: int = 0
    blocked: Sequence[BlockedSince] = ()
    upgrade: upgradeable.UpgradeInputs = field(default_factory=upgradeable.UpgradeInputs)
    controller: ControllerStatus = field(default_factory=ControllerStatus)
    updates: AvailableUpdates | None = None
    not_verified: Sequence[str] = ()
    """Each as `KIND/NAMESPACE/NAME`."""
    stop: LevelStop | None = None


def next_status(live: Json, inputs: StatusInputs, now: datetime) -> Json:
    target = inputs.target
    status = dict(live.get("status") or {})
    conditions = Conditions(mappings(status, "conditions"), now)
    for name in _RETIRED_CONDITIONS:
        conditions.remove(name)
    _set_capabilities(conditions, target.capabilities)
    _set_accepted(conditions, live, target, inputs.controller.refusal)
    entries = history.record(
        mappings(status, "history"),
        target.version,
        target.image,
        completed=inputs.completed,
        risks=target.accepted_risks,
        verified=target.verified,
        now=now,
    )
    progressing = not (inputs.reconciling or inputs.completed)
    invalid = _set_invalid(conditions, live)
    if inputs.controller.failure:
        _set_failure(conditions, inputs.controller.failure, target.version, progressing)
    else:
        done = history.last_completed(entries)
        conditions.set(
            "Available", bool(done), message=f"Done applying {done.get('version')}" if done else ""
        )
        assessment = assess(inputs.blocked, now, reconciling=inputs.reconciling)
        conditions.set("Failing", assessment.failing, assessment.failing_reason, assessment.failing_message)
        said = assessment.reason, _progress(inputs, assessment)
        if invalid and assessment.failing != "True":
            opening = "Reconciling" if progressing else "Stopped at"
            said = "InvalidClusterVersion", f"{opening} {target.version}: the cluster version is invalid"
        conditions.set("Progressing", progressing, *said)
    if inputs.stop:
        set_stopped(conditions, inputs.stop, _progress(inputs, Assessment()))
    else:
        conditions.remove(PAUSED)
    if dig(status, "desired", "version") != target.version:  # They led away from another version.
        status = {key: value for key, value in status.items() if key not in _LISTS}
    status = _with_updates(status, conditions, inputs.updates, target.version)
    if "RetrievedUpdates" not in conditions:
        conditions.set("RetrievedUpdates", False, "NoChannel", "The update channel has not been configured.")
    blocker = upgradeable.upgrade_blocker(
        live.get("spec") or {}, target.version, inputs.upgrade, progressing=progressing
    )
    _set_upgradeable(conditions, blocker)
    _set_verified(conditions, inputs.not_verified)

    node = inputs.updates.node if inputs.updates else status.get("desired") or {}
    node = node if _same_image(node.get("image", ""), target.image) else {}
    optional = {
        "url": target.url or node.get("url"),
        "channels": list(target.channels) or node.get("channels"),
        "architecture": "Multi" if target.architecture == "Multi" else node.get("architecture"),
    }
    return (
        {"availableUpdates": None}
        | status
        | {
            "capabilities": _capabilities(target.capabilities),
            "conditions": conditions.to_list(),
            "desired": {"version": target.version, "image": target.image}
            | {k: v for k, v in optional.items() if v},
            "history": entries,
            "observedGeneration": inputs.generation,
            "versionHash": target.version_hash,
        }
    )


def idle_status(
    live: Json,
    controller: ControllerStatus,
    upgrade: upgradeable.UpgradeInputs,
    updates: AvailableUpdates | None,
    now: datetime,
) -> Json:
    """The status when there is no release to apply, or it was refused. History is left alone."""
    status: Json = {"availableUpdates": None, "desired": {"version": "", "image": ""}, "versionHash": ""}
    status |= live.get("status") or {}
    conditions = Conditions(mappings(status, "conditions"), now)
    version, progressing = dig(status, "desired", "version"), holds(live, "Progressing")
    if refusal := controller.refusal:
        conditions.set("ReleaseAccepted", refusal.status, refusal.reason, refusal.message)
    status = {"availableUpdates": None} | _with_updates(status, conditions, updates, version)
    if controller.failure:
        _set_failure(conditions, controller.failure, version or "<unknown>", progressing)
    if controller.pause:
        set_paused(conditions, live, controller.pause, now)
    _set_invalid(conditions, live)
    _set_upgradeable(
        conditions,
        upgradeable.upgrade_blocker(live.get("spec") or {}, version, upgrade, progressing=progressing),
    )
    return status | {"conditions": conditions.to_list(), "observedGeneration": controller.generation}


def named(version: str, image: str) -> str:
    return f'version="{version}" image="{image}"'


def loaded(target: Target) -> str:
    return f'Payload loaded {named(target.version, target.image)} architecture="{target.architecture}"'


def _set_accepted(conditions: Conditions, live: Json, target: Target, refusal: Condition | None) -> None:
    if refusal:
        conditions.set("ReleaseAccepted", refusal.status, refusal.reason, refusal.message)
        return
    # When a refused request is withdrawn nothing is loaded, and upstream's message has no architecture.
    before, brief = (
        condition(live, "ReleaseAccepted"),
        f"Payload loaded {named(target.version, target.image)}",
    )
    withdrawn = before.get("status") == "False" and dig(live, "status", "desired", "image") == target.image
    stays_brief = withdrawn or before.get("message") == brief
    conditions.set("ReleaseAccepted", True, "PayloadLoaded", brief if stays_brief else loaded(target))


def _with_updates(
    status: Json, conditions: Conditions, updates: AvailableUpdates | None, version: str
) -> Json:
    if updates is None or updates.version != version:
        return status
    if updates.problem:
        conditions.set("RetrievedUpdates", False, updates.problem.reason, updates.problem.message)
    else:
        conditions.set("RetrievedUpdates", True)
    kept = {key: value for key, value in status.items() if key not in _LISTS}
    return kept | {key: listed for key, listed in updates.fields.items() if listed}


def _same_image(one: str, other: str) -> bool:
    """A mirror has the same digest under another name."""
    return one.rpartition("@")[2] == other.rpartition("@")[2]


def _set_failure(conditions: Conditions, failure: Condition, version: str, progressing: bool) -> None:
    conditions.set("Failing", True, failure.reason, failure.message)
    if failure.reason:
        opening = f"{'Unable to apply' if progressing else 'Error while reconciling'} {version}"
    else:
        opening = "Error ensuring the cluster version is up to date"
    if not failure.reason or "Available" not in conditions:
        conditions.set("Available", False)
    conditions.set("Progressing", progressing, failure.reason, f"{opening}: {failure.message}")


def _set_invalid(conditions: Conditions, live: Json) -> bool:
    if found := spec.problems(live):
        conditions.set("Invalid", True, "InvalidClusterVersion", spec.describe(found))
    else:
        conditions.remove("Invalid")
    return bool(found)


def _progress(inputs: StatusInputs, assessment: Assessment) -> str:
    version, detail = inputs.target.version, assessment.detail
    if assessment.failing == "True":
        return f"{'Error while reconciling' if inputs.reconciling else 'Unable to apply'} {version}: {detail}"
    if inputs.reconciling or inputs.completed:
        return f"Cluster version is {version}"
    if not inputs.done:
        return f"Working towards {version}" + (f": {detail}" if detail else "")
    share = f"{inputs.done} of {inputs.total} done ({inputs.done * 100 // inputs.total}% complete)"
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


def _set_verified(conditions: Conditions, objects: Sequence[str]) -> None:
    if objects:
        more = f" and {len(objects) - _MOST_NAMED} more" if objects[_MOST_NAMED:] else ""
        message = f"These objects have not said whether they are healthy: {', '.join(objects[:_MOST_NAMED])}"
        conditions.set("HealthVerified", False, "ObjectsNotVerified", message + more)
    else:
        conditions.remove("HealthVerified")


def _set_upgradeable(conditions: Conditions, blocker: Condition | None) -> None:
    if blocker:
        conditions.set("Upgradeable", False, blocker.reason, blocker.message)
    else:
        conditions.remove("Upgradeable")
