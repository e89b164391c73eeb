"""Reads the journal: the plan's manifests, and what each has been through in the last pass. Pure."""

from dataclasses import dataclass, field
from datetime import datetime
from itertools import groupby, pairwise

from cvo.explain.snapshot import Snapshot, moment
from cvo.objects import Identity, Json, dig, mappings


@dataclass(eq=False, slots=True)
class Step:
    """One manifest of the plan."""

    index: int
    total: int
    identity: Identity
    stored: Json
    stage: int = 0
    """Steps of one stage run side by side, after every earlier stage."""
    chain: int = 0
    started: datetime | None = None
    finished: datetime | None = None
    outcome: str = ""
    waits: list[Json] = field(default_factory=list)
    """Its `blocked` entries, oldest first."""
    blocked: bool = False
    applied: bool = False
    """For this release, in this pass or an earlier one."""

    @property
    def level(self) -> str:
        return str(self.stored.get("level") or "")

    @property
    def component(self) -> str:
        return str(self.stored.get("component") or "")

    @property
    def file(self) -> str:
        return str(self.stored.get("file") or "")

    @property
    def skip(self) -> str:
        return str(self.stored.get("skip") or "")

    @property
    def where(self) -> str:
        return f"run level {self.level} ({self.component})" if self.level else self.file

    def __str__(self) -> str:
        return f"{self.identity} ({self.index} of {self.total})"


@dataclass(frozen=True, slots=True)
class Story:
    steps: list[Step]
    """Empty where there is no journal of the cluster's present release."""
    entries: list[tuple[datetime, Json]]
    """The whole timeline, oldest first."""
    began: datetime | None
    """When the last install or update of this release began, restarts and all."""
    mode: str = ""
    """Of that install or update, where the timeline still has it."""

    def step_of(self, identity: Identity) -> Step | None:
        return next((step for step in reversed(self.steps) if step.identity == identity), None)

    def chain_of(self, step: Step) -> list[Step]:
        return [other for other in self.steps if other.chain == step.chain]

    def about_operator(self, name: str, kind: str = "operator") -> list[tuple[datetime, Json]]:
        return [(time, e) for time, e in self.entries if e.get("type") == kind and e.get("name") == name]

    def is_behind(self, step: Step, other: Step) -> bool:
        """Whether `step` cannot start until `other` has ended."""
        return other.index < step.index and (other.stage < step.stage or other.chain == step.chain)


def read_story(snapshot: Snapshot) -> Story:
    entries = [(time, entry) for entry in snapshot.timeline if (time := moment(entry.get("time")))]
    plan, image = snapshot.plan, dig(snapshot.cluster_version, "status", "desired", "image")
    if not plan or plan.get("image") != image:  # Another operator has taken the cluster on from there.
        return Story([], entries, None)
    steps = _steps(plan)
    applied = {
        Identity(*(item[key] for key in Identity._fields))
        for item in snapshot.inventory
        if item.get("release") == image
    }
    for step in steps.values():
        step.applied = step.identity in applied
    began, mode = None, str(plan.get("mode"))
    # A reconciling pass with other contents replaces the plan that the rollout's entries refer to.
    if replanned := mode == "reconcile":
        entries = _renumbered(entries, steps)
    for time, entry in entries:
        if entry.get("type") != "pass":
            _note(steps.get(entry.get("index", 0)), time, entry)
            continue
        ours, moves = entry.get("image") == image, entry.get("mode") != "reconcile"
        if replanned and ours and moves:
            mode = str(entry.get("mode"))
        if not ours or (moves and not entry.get("attempt")):
            began = time if ours else None
            for step in steps.values():
                step.started, step.finished, step.outcome, step.waits = None, None, "", []
        for step in steps.values():
            step.blocked = False
    if replanned:
        passes = (time for time, e in entries if e.get("type") == "pass" and e.get("mode") == "reconcile")
        upkeep = next((time for time in passes if not began or time > began), None)
        _restore_stages(list(steps.values()), mode, upkeep)
    return Story(list(steps.values()), entries, began, mode)


def _renumbered(entries: list[tuple[datetime, Json]], steps: dict[int, Step]) -> list[tuple[datetime, Json]]:
    indexes = {step.identity.ref: index for index, step in steps.items()}

    def renumbered(entry: Json) -> Json:
        step, ref = steps.get(entry.get("index", 0)), entry.get("object")
        moved = ref in indexes and not (step and step.identity.ref == ref)
        return entry | {"index": indexes[entry["object"]]} if moved else entry

    return [(time, renumbered(entry)) for time, entry in entries]


def _restore_stages(steps: list[Step], mode: str, upkeep: datetime | None) -> None:
    """Reconciling ignores run levels. An update never does, and of an install only the times can tell."""
    stages = [list(run) for _, run in groupby(steps, lambda step: (step.stage, step.level or step.index))]
    spans = []
    for stage in stages:
        times = [
            t for step in stage for t in (step.started, step.finished) if t and not (upkeep and t >= upkeep)
        ]
        spans += [(min(times), max(times))] if times else []
    if mode == "update" or (spans and all(end <= start for (_, end), (start, _) in pairwise(spans))):
        for number, stage in enumerate(stages):
            for step in stage:
                step.stage = number


def _steps(plan: Json) -> dict[int, Step]:
    tasks = mappings(plan, "tasks")
    steps = {
        task["index"]: Step(
            task["index"], len(tasks), Identity(*(task[key] for key in Identity._fields)), task
        )
        for task in tasks
    }
    for number, node in enumerate(mappings(plan, "nodes")):
        for index in node["tasks"]:
            steps[index].stage, steps[index].chain = node["stage"], node.get("chain", number)
    return steps


def _note(step: Step | None, time: datetime, entry: Json) -> None:
    if step is None or entry.get("object") != step.identity.ref:
        return
    if entry.get("type") == "blocked":
        step.waits.append(entry)
        step.blocked, step.started = True, step.started or moment(entry.get("since")) or time
    elif entry.get("type") == "cleared":
        step.blocked = False
    elif entry.get("type") == "task":
        step.blocked = False
        if not step.finished:  # A later pass only goes over it again.
            step.started = step.started or moment(entry.get("started")) or time
            step.finished, step.outcome = time, str(entry.get("outcome"))
