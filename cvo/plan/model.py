"""The Plan: what a rollout does, and in what order. The engine runs it, and the journal stores it."""

from collections.abc import Mapping
from functools import cached_property

import msgspec

from cvo.health.checks_by_kind import HealthCheck, check_of
from cvo.objects import CLUSTER_OPERATOR, JOB, NAMESPACE, WORKLOADS, Identity, Kind
from cvo.payload.selected_payload import Payload
from cvo.payload.task import Excluded, Task
from cvo.plan.graph import Graph, Mode, build, of_components


class Rollback(msgspec.Struct, frozen=True, rename="camel"):
    """What makes a rollout a rollback."""

    from_version: str
    """That of the release that is abandoned."""
    digest: str
    """That of the stored payload that it goes back to."""
    visit: int
    """The Plan's, when the cluster last had that release. What was added after it is pruned."""
    run_jobs: bool = False
    unmanaged: tuple[str, ...] = ()


class Plan(msgspec.Struct, frozen=True, kw_only=True, dict=True, rename="camel"):
    """It has no manifest's body, and so no Secret's value."""

    version: str
    image: str
    version_hash: str = ""
    release_id: str = ""
    namespace: str = ""
    """For manifests that name none. Early journals lack it."""
    profile: str
    exclude: str
    feature_set: str
    feature_gates: tuple[str, ...]
    unmanaged: tuple[str, ...]
    tasks: tuple[Task, ...]
    excluded: tuple[Excluded, ...]
    mode: Mode
    attempt: int
    """How many earlier runs left this release unfinished."""
    graph: Graph
    wait_for_all: bool = False
    has_components: bool = False
    installing: tuple[str, ...] = ()
    """The components that were new to the cluster."""
    component_namespaces: dict[str, str] = {}
    visit: int = 0
    """How often the cluster's release has changed. Hooks run again when it returns to an earlier one."""
    rollback: Rollback | None = None

    @classmethod
    def of(
        cls,
        payload: Payload,
        mode: Mode,
        *,
        install_by_levels: bool | None = None,
        attempt: int = 0,
        visit: int = 0,
        wait_for_all: bool | None = None,
        rollback: Rollback | None = None,
    ) -> "Plan":
        """None leaves a choice to the kind of release."""
        release, selection = payload.release, payload.selection
        if has_components := release.components is not None:
            graph = of_components(
                payload.tasks, by_levels=mode is not Mode.INSTALL or install_by_levels is not False
            )
        else:  # A plain folder's levels hold in an install too.
            graph = build(payload.tasks, mode, install_by_levels=install_by_levels or release.layout.plain)
        namespaces = release.components.namespaces if release.components else {}
        return cls(
            version=release.version,
            image=release.image,
            version_hash=payload.version_hash,
            release_id=payload.release_id,
            namespace=selection.namespace,
            profile=selection.profile,
            exclude=selection.exclude,
            feature_set=selection.feature_set,
            feature_gates=tuple(sorted(selection.feature_gates)),
            unmanaged=tuple(sorted(map(str, selection.unmanaged))),
            tasks=payload.tasks,
            excluded=tuple(Excluded.of(manifest, why) for manifest, why in payload.excluded),
            mode=mode,
            attempt=attempt,
            graph=graph,
            wait_for_all=has_components if wait_for_all is None else wait_for_all,
            has_components=has_components,
            installing=tuple(sorted(release.installing)),
            component_namespaces={name: own or selection.namespace for name, own in namespaces.items()},
            visit=visit,
            rollback=rollback,
        )

    def has_same_contents(self, other: "Plan") -> bool:
        """Whether the two differ in no more than mode and order."""

        def contents(plan: Plan) -> list[object]:
            selection = plan.profile, plan.exclude, plan.feature_set, plan.feature_gates, plan.unmanaged
            return [
                plan.release_id,
                plan.version_hash,
                plan.wait_for_all,
                selection,
                [t.skip for t in plan.tasks],
            ]

        return contents(self) == contents(other) and self.namespace == other.namespace

    def check_of(self, task: Task) -> HealthCheck | None:
        """None where the task has no gate."""
        return check_of(task, everything=self.wait_for_all)

    def why_skipped(self, task: Task) -> str | None:
        if task.delete and not task.skip and self.mode is not Mode.UPDATE:
            return "it is marked for deletion, which only an update does"
        if task.hook and not task.skip and self.mode is Mode.RECONCILE:
            return "it is a hook, and its release is complete"
        return task.skip

    def run_id(self, task: Task) -> str:
        """What a Job runs once for: the release. A hook runs for each visit, and each of its manifests."""
        if not task.hook:
            return self.release_id
        earlier = sum(other.index < task.index for other in self.applying.get(task.identity, ()))
        return f"{self.release_id}-{self.visit}-{earlier}"

    def hooks_with(self, hook: Task) -> list[Task]:
        """The hooks of its component that run in the same turn, in order."""
        chain = self.graph.chain_of(hook)
        return [t for t in chain if t.applies and t.hook and hook.hook and t.hook.post == hook.hook.post]

    @cached_property
    def applied(self) -> list[Task]:
        """The tasks that are neither skipped nor deletions."""
        return [task for task in self.tasks if task.applies]

    @cached_property
    def task_of(self) -> Mapping[Identity, Task]:
        """Several manifests may name one object. This has the last."""
        return {task.identity: task for task in self.tasks}

    @cached_property
    def applying(self) -> Mapping[Identity, list[Task]]:
        """For each object, all the tasks that apply it."""
        tasks: dict[Identity, list[Task]] = {}
        for task in self.applied:
            tasks.setdefault(task.identity, []).append(task)
        return tasks

    @cached_property
    def namespaces(self) -> Mapping[str, Task]:
        """The first task that creates each namespace."""
        return {task.name: task for task in reversed(self.applied) if task.type == NAMESPACE}

    @cached_property
    def crds(self) -> Mapping[Kind, Task]:
        """The first task that defines each custom kind."""
        return {task.defines.kind: task for task in reversed(self.applied) if task.defines}

    @cached_property
    def operators(self) -> Mapping[str, Task]:
        """The last task that waits for each ClusterOperator."""
        return {task.name: task for task in self.applied if task.type == CLUSTER_OPERATOR}

    def schema_of(self, task: Task) -> Task | None:
        """The last task that applies the CRD of a custom resource."""
        crd = self.crds.get(task.type)
        return self.applying[crd.identity][-1] if crd else None

    def later_in_file(self, job: Task) -> list[Task]:
        """What follows a Job in its own file, and so is not applied until the Job has succeeded."""
        if self.has_components:
            return []
        return [t for t in self.applied if t.file == job.file and t.index > job.index and t.type != JOB]

    def workloads_of(self, operator: Task) -> list[Task]:
        """The workloads that run an operator: those of its chain, else its component, else its name."""
        if in_chain := _workloads(self.graph.chain_of(operator)):
            return in_chain
        workloads, names = _workloads(self.applied), (operator.name, f"{operator.name}-operator")
        in_component = [task for task in workloads if task.component == operator.component]
        return in_component or [task for task in workloads if task.name in names]

    def workloads_before(self, operator: Task) -> list[Task]:
        """Those that must have rolled out before its gate is checked."""
        return [task for task in _workloads(self.graph.chain_of(operator)) if task.index < operator.index]


def _workloads(tasks: list[Task]) -> list[Task]:
    return [task for task in tasks if task.applies and task.type in WORKLOADS]
