"""Reads from the journal how far each task of the last rollout has come. Pure."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime

from msgspec.structs import replace

from cvo.objects import Identity
from cvo.payload.task import ManifestInfo, Task
from cvo.plan.graph import Graph, Mode, build, of_components
from cvo.plan.model import Plan
from cvo.state.timeline import BlockedRecord, ClearedRecord, PassRecord, Record, TaskRecord

ProgressRecord = BlockedRecord | ClearedRecord | TaskRecord


@dataclass(slots=True)
class TaskProgress:
    records: list[ProgressRecord] = field(default_factory=list)
    started: datetime | None = None
    finished: datetime | None = None
    outcome: str = ""

    def add(self, record: ProgressRecord) -> None:
        self.records.append(record)
        if isinstance(record, BlockedRecord):
            self.started = self.started or record.since
        elif isinstance(record, TaskRecord) and not self.finished:  # A later pass only repeats it.
            self.started = self.started or record.started
            self.finished, self.outcome = record.time, record.outcome


class RolloutProgress:
    """It has no tasks where there is no journal of the cluster's current release."""

    def __init__(self, plan: Plan | None, records: Sequence[Record]) -> None:
        self.plan = plan and _as_rolled_out(plan, records)
        self.graph = self.plan.graph if self.plan else Graph((), by_levels=False)
        self.installing = bool(self.plan and self.plan.mode is Mode.INSTALL)
        self.waits_for_all = bool(plan and plan.wait_for_all)
        self.has_components = bool(plan and plan.has_components)
        self.tasks = {task: TaskProgress() for task in (plan.tasks if plan else ())}
        self.blocked: dict[Task, BlockedRecord] = {}
        """In the last pass."""
        self.began: datetime | None = None
        """When the last install or update of this release began. A restart does not change it."""
        if plan:
            self._replay(plan, records)

    def task_of(self, identity: Identity) -> Task | None:
        return self.plan.task_of.get(identity) if self.plan else None

    def file_of(self, task: ManifestInfo) -> str:
        """A vendor's file may hold a whole component, and many charts have a file of one name."""
        return task.source if self.has_components else task.file

    def how_to_move(self, task: Task, blocked: Task) -> str:
        """So that `task` comes before `blocked`."""
        if not self.has_components:
            return f"move it ahead of {blocked.file}"
        if task.component == blocked.component:
            return f"move it from {task.component} to a component with a lower level"
        return f"give {task.component} a lower level than {blocked.component}"

    def _replay(self, plan: Plan, records: Sequence[Record]) -> None:
        by_index = {(task.index, task.identity.ref): task for task in plan.tasks}
        # The rollout's records have the indexes of its own plan, which a reconcile may have replaced.
        by_name = {task.identity.ref: task for task in plan.tasks} if plan.mode is Mode.RECONCILE else {}
        for record in records:
            if isinstance(record, PassRecord):
                self.blocked.clear()
                same_release = record.image == plan.image
                if not same_release or (record.mode is not Mode.RECONCILE and not record.attempt):
                    self.began = record.time if same_release else None
                    self.tasks = {task: TaskProgress() for task in plan.tasks}
            elif isinstance(record, ProgressRecord):
                task = by_index.get((record.index, record.object)) or by_name.get(record.object)
                if task is None:
                    continue
                self.tasks[task].add(record)
                self.blocked.pop(task, None)
                if isinstance(record, BlockedRecord):
                    self.blocked[task] = record


def _as_rolled_out(plan: Plan, records: Sequence[Record]) -> Plan:
    """A reconcile with other contents replaces the plan, and has neither the rollout's mode nor its order."""
    for record in reversed(records) if plan.mode is Mode.RECONCILE else ():
        if isinstance(record, PassRecord) and record.image == plan.image and record.mode is not plan.mode:
            if plan.has_components:
                graph = of_components(plan.tasks, by_levels=bool(record.by_levels))
            else:
                graph = build(plan.tasks, record.mode, install_by_levels=bool(record.by_levels))
            return replace(plan, mode=record.mode, graph=graph)
    return plan


def position(task: Task) -> str:
    return f"run level {task.level} ({task.component})" if task.level else task.file
