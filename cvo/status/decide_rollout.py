"""Decides what a release means for a cluster: its mode and Plan, and whether it is refused."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from cvo.objects import JOB, Json, dig, holds
from cvo.payload.selected_payload import Payload
from cvo.plan.graph import Mode
from cvo.plan.model import Plan, Rollback
from cvo.plan.stop import Stop, stop_at
from cvo.status import history, preconditions
from cvo.status.compare_plans import changes_to_warn_of
from cvo.status.conditions import Condition
from cvo.status.next_status import Target, named
from cvo.status.observed_state import ClusterState
from cvo.status.preconditions import PreconditionResult
from cvo.status.release_health import is_complete
from cvo.status.stored_versions import removed_stored_versions
from cvo.status.upgradeable import UpgradeInputs, upgrade_blocker


@dataclass(frozen=True, slots=True)
class RolloutOptions:
    """What the user asks of a rollout. None leaves a choice to the kind of release."""

    timeout: float | None = 1800
    force: bool = False
    placeholders: bool = False
    """The flag is --stand-ins."""
    workers: int | None = None
    install_by_levels: bool | None = None
    wait_workloads: bool = True
    wait_for_all: bool | None = None
    prune: bool = False
    strict_fields: bool | None = None
    """The flag is --validate strict."""
    until: str | None = None
    """The last run level to apply."""
    take_from: tuple[str, ...] = ()
    """The named releases that hand over their objects, where this one has them too."""
    rollback: Rollback | None = None
    verified_image: str | None = None
    """The release image whose signatures `--keyring` has accepted."""


@dataclass(frozen=True, slots=True)
class PreconditionInputs:
    """They are slow to read, and matter only for a release that the cluster is not at."""

    upgrade: UpgradeInputs = field(default_factory=UpgradeInputs)
    crds: Mapping[str, Json] = field(default_factory=dict)
    """By name, less placeholders."""
    requested: bool = False
    """The release is in spec.desiredUpdate, so the update service's recommendation is checked too."""
    on_openshift: bool = False
    """There, a rollback is a downgrade like any other."""


@dataclass(frozen=True, slots=True)
class Decision:
    plan: Plan
    step: str
    """Such as `Updating 1.0.0 to 1.1.0`."""
    target: Target
    """Its accepted risks are all that the preconditions found."""
    refusal: Condition | None
    advice: str
    warnings: list[str]
    stop: Stop | None = None
    """With `--until`, the part of the plan that runs."""


def decide(
    state: ClusterState, payload: Payload, options: RolloutOptions, inputs: PreconditionInputs | None = None
) -> Decision:
    release, inputs, live = payload.release, inputs or PreconditionInputs(), state.effective
    resumes = state.is_at(release) and (state.history_is_lost or holds(live, "Progressing"))
    attempt = state.plan.attempt + 1 if resumes and state.plan and state.plan.image == release.image else 0
    visit = state.plan.visit if state.plan else 0
    if state.plan and state.plan.release_id != payload.release_id:
        visit += 1
    mode = _mode(state, payload)
    plan = Plan.of(
        payload,
        mode,
        install_by_levels=options.install_by_levels if options.until is None else True,
        attempt=attempt,
        visit=visit,
        wait_for_all=options.wait_for_all,
        rollback=options.rollback,
    )

    results: list[PreconditionResult] = []
    if state.history and not state.is_at(release):
        current = dig(live, "status", "desired", "version") or ""
        progressing = holds(live, "Progressing")
        blocker = upgrade_blocker(live["spec"], current, inputs.upgrade, progressing=progressing)
        previous = (current,) if release.metadata.any_previous else release.metadata.previous
        results += preconditions.check(live, release.version, previous, blocker)
        if options.rollback and not inputs.on_openshift:
            results = [each for each in results if each.check != preconditions.DOWNGRADE]
        if inputs.requested and not options.rollback:
            results += preconditions.recommended(live, release.version)
    if not state.is_at(release):
        results += _removed_stored_versions(payload, plan, inputs.crds)

    risks = preconditions.describe(results, forced=options.force) if results else ""
    refusal = None
    if preconditions.blocks(results) and not options.force:
        opening = f"Preconditions failed for payload loaded {named(release.version, release.image)}"
        refusal = Condition("PreconditionChecks", f"{opening}: {risks}")
    elif inputs.requested:
        risks = preconditions.with_accepted_risks(risks, live, release.version)
    if options.rollback and not (state.is_at(release) and history.is_rollback(state.history[0])):
        risks = "\n".join(filter(None, (f"{history.ROLLED_BACK} {options.rollback.from_version}", risks)))
    return Decision(
        plan,
        _step(state, plan, resumes=resumes),
        replace(Target.of(payload, risks), verified=release.image == options.verified_image),
        refusal,
        " ".join(result.advice for result in results if result.advice),
        [*payload.warnings, *_warnings(state, plan)],
        None if options.until is None else stop_at(plan, options.until),
    )


def _mode(state: ClusterState, payload: Payload) -> Mode:
    if not state.is_installed:
        return Mode.INSTALL
    status = state.effective.get("status")
    enabled = set(dig(status, "capabilities", "enabledCapabilities") or ())
    # A Job or a deletion that was skipped until now needs the order of an update.
    skipped = {task.identity for task in state.plan.tasks if task.skip} if state.plan else set()
    one_off = {task.identity for task in payload.tasks if not task.skip and (task.delete or task.type == JOB)}
    unchanged = (
        state.is_at(payload.release)
        and is_complete(state.effective)
        and dig(status, "versionHash") == payload.version_hash
        and enabled == payload.capabilities.enabled
        and not one_off & skipped
    )
    return Mode.RECONCILE if unchanged else Mode.UPDATE


def _step(state: ClusterState, plan: Plan, *, resumes: bool) -> str:
    if plan.mode is Mode.RECONCILE:
        return f"Re-asserting {plan.version}"
    if plan.rollback:
        if resumes and history.is_rollback(state.history[0]):
            return f"Resuming the rollback to {plan.version}"
        return f"Rolling back {plan.rollback.from_version} to {plan.version}"
    if plan.mode is Mode.INSTALL:
        return f"Resuming the install of {plan.version}" if resumes else f"Installing {plan.version}"
    if resumes:
        return f"Resuming the update to {plan.version}"
    current = state.history[0].get("version")
    if current == plan.version:
        return f"Updating {plan.version} to new contents"
    return f"Updating {current} to {plan.version}"


def _warnings(state: ClusterState, plan: Plan) -> Iterator[str]:
    if not (earlier := state.plan):
        return
    if state.history_is_lost:
        yield f"the ClusterVersion has no history, but by the journal the cluster has {earlier.version}"
    if not plan.rollback:
        yield from changes_to_warn_of(earlier, plan)
        jobs = ", ".join(dict.fromkeys(task.identity.ref for task in plan.applied if task.type == JOB))
        release = {"version": plan.version, "image": plan.image}
        if jobs and any(history.is_same_version(each, release) for each in history.abandoned(state.history)):
            yield f"{plan.version} was rolled back, so Jobs that ran for it then may run again: {jobs}"
    for name in sorted(set(earlier.unmanaged) - set(plan.unmanaged)):
        yield f"the last run had --unmanaged {name} and this one does not, so it is managed again"


def _removed_stored_versions(
    payload: Payload, plan: Plan, crds: Mapping[str, Json]
) -> Iterator[PreconditionResult]:
    """The server would refuse such a CRD, but only halfway through the update."""
    for task in plan.crds.values():
        live = None if task.create_only else crds.get(task.name)
        if live and (removed := removed_stored_versions(live, payload.body(task))):
            yield PreconditionResult(
                "CustomResourceStoredVersions",
                "StoredVersionRemoved",
                f"{task.source} drops {', '.join(removed)} from {task.name}, but objects may still be "
                "stored so. Migrate them and update the CRD's status.storedVersions first.",
            )
