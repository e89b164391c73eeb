"""Judges a claim, a volume, an APIService, a Pod, a ReplicaSet and a Node."""

from cvo.health.check_types import Health, Observed, State
from cvo.health.pods import pod_problem
from cvo.objects import Json, condition, dig, explanation, holds

SELECTED_NODE = "volume.kubernetes.io/selected-node"


def class_of(claim: Json) -> str:
    return str(dig(claim, "spec", "storageClassName") or "")


def claim(observed: Observed) -> Health:
    live, name = observed.live, class_of(observed.live)
    phase, classes = dig(live, "status", "phase"), observed.storage_classes
    if phase == "Bound":
        return Health(State.CURRENT, "it is bound")
    if phase == "Lost":
        return Health(State.FAILED, f"its volume {dig(live, 'spec', 'volumeName')} is lost")
    if volume := dig(live, "spec", "volumeName"):
        return Health(State.IN_PROGRESS, f"it is not bound to the volume {volume} yet")
    if not name:
        return Health(State.IN_PROGRESS, "it is not bound, and has no StorageClass")
    if classes is not None and name not in classes:
        return Health(State.IN_PROGRESS, f'it is not bound, and its StorageClass "{name}" does not exist')
    is_late = dig((classes or {}).get(name), "volumeBindingMode") == "WaitForFirstConsumer"
    if is_late and not dig(live, "metadata", "annotations", SELECTED_NODE):
        return Health(State.CURRENT, "it waits for its first consumer")
    return Health(State.IN_PROGRESS, f'it waits for a volume of the StorageClass "{name}"')


def volume(observed: Observed) -> Health:
    phase = dig(observed.live, "status", "phase") or "Pending"
    state = {"Pending": State.IN_PROGRESS, "Failed": State.FAILED}.get(phase, State.CURRENT)
    return Health(state, f"its phase is {phase}")


def api_service(observed: Observed) -> Health:
    return _by_condition(observed.live, "Available")


def node(observed: Observed) -> Health:
    return _by_condition(observed.live, "Ready")


def pod(observed: Observed) -> Health:
    live, stuck = observed.live, pod_problem([observed.live])
    phase = dig(live, "status", "phase") or "Pending"
    if phase == "Succeeded":
        return Health(State.CURRENT, "it has succeeded")
    if phase == "Failed":
        return Health(State.FAILED, stuck.text if stuck else explanation(live["status"]) or "it has failed")
    if holds(live, "Ready"):
        return Health(State.CURRENT, "it is ready")
    if stuck:
        return Health(State.IN_PROGRESS if stuck.kind == "scheduling" else State.FAILED, stuck.text)
    return Health(State.IN_PROGRESS, f"it is {phase}, and not ready")


def replica_set(observed: Observed) -> Health:
    live = observed.live
    if holds(live, "ReplicaFailure"):
        return Health(State.FAILED, explanation(condition(live, "ReplicaFailure")))
    wanted, available = live["spec"].get("replicas", 1), dig(live, "status", "availableReplicas") or 0
    state = State.CURRENT if available >= wanted else State.IN_PROGRESS
    return Health(state, f"{available} of {wanted} pods are available")


def _by_condition(live: Json, name: str) -> Health:
    if not (found := condition(live, name)):
        return Health(State.IN_PROGRESS, f"it reports no {name} condition")
    state = State.CURRENT if holds(live, name) else State.IN_PROGRESS
    return Health(state, f"{name}={found.get('status')} {explanation(found)}".strip())
