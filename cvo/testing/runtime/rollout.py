"""One install or update in a test: runs the engine, marks the timeline, and times out a stuck operator."""

import asyncio
import re
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from cvo.apply.server_side import ApplyResult
from cvo.engine import events
from cvo.engine.passes import Options
from cvo.engine.progress import Progress
from cvo.engine.rollout import apply_release
from cvo.engine.sinks.log import log_lines
from cvo.engine.sinks.summary import account
from cvo.kube.credentials import ConnectionOptions
from cvo.objects import CLUSTER_OPERATOR, WORKLOADS, Json, versions_of
from cvo.payload.options import LoadOptions
from cvo.payload.release import LoadedRelease
from cvo.payload.selection import Payload, Task
from cvo.plan.graph import Mode, build
from cvo.testing.contract.thresholds import Thresholds
from cvo.testing.runtime.cleanup import Cleanup
from cvo.testing.runtime.observer import Observer

# A process that has died this often will not be cured by waiting.
_MAX_RESTARTS = 5


def chain_of(task: Task) -> str:
    return f"{task.manifest.file.level or '-'}/{task.manifest.file.component}"


def operator_plans(payload: Payload) -> dict[str, Json]:
    """What the release asks of each operator, and its place in an update."""
    stages = {task: node.stage for node in build(payload.tasks, Mode.UPDATE).nodes for task in node.tasks}
    applied = [task for task in payload.tasks if task.applies]
    plans = {}
    gates = [task for task in applied if task.manifest.identity.type == CLUSTER_OPERATOR]
    workloads = [task for task in applied if task.manifest.identity.type in WORKLOADS]
    for task in gates:
        chain, name, component = chain_of(task), task.manifest.identity.name, task.manifest.file.component
        own = [other for other in workloads if chain_of(other) == chain]
        own = own or [other for other in workloads if other.manifest.file.component == component]
        own = own or [
            other for other in workloads if other.manifest.identity.name in (name, f"{name}-operator")
        ]
        plans[name] = {
            "versions": dict(versions_of(task.manifest.body())),
            "level": task.manifest.file.level,
            "chain": chain,
            "workloads": [other.manifest.identity.ref for other in own],
            "later": sorted({chain_of(other) for other in applied if stages[other] > stages[task]} - {chain}),
        }
    return plans


@dataclass(slots=True)
class RolloutContext:
    """What a test's rollouts share."""

    connection: ConnectionOptions
    observer: Observer
    thresholds: Thresholds
    cleanup: Cleanup
    log: list[str] = field(default_factory=list)
    holds: int = 0
    """How many things the test is holding back."""
    released_at: float = 0
    warnings: list[str] = field(default_factory=list)
    _origins: dict[str, str] = field(default_factory=dict)

    def add_release(self, origins: dict[str, str], warnings: Iterable[str]) -> None:
        """`origins` maps each file of the assembled release to the one that the author wrote."""
        self._origins |= origins
        self.warnings += warnings

    def add_log(self, lines: Iterable[str]) -> None:
        self.log += lines

    def warn(self, message: str) -> None:
        self.warnings.append(self.with_source_paths(message))

    def with_source_paths(self, text: str) -> str:
        return re.sub(r"(release-)?manifests/[^\s:]+", lambda m: self._origins.get(m[0], m[0]), text)

    @contextmanager
    def holding(self, what: str) -> Iterator[None]:
        """No operator's timeout runs meanwhile."""
        self.holds += 1
        try:
            yield
        finally:
            self.holds -= 1
            self.released_at = time.time()
            self.observer.mark("release", what)


class HarnessRollout:
    def __init__(
        self,
        context: RolloutContext,
        release: LoadedRelease,
        load_options: LoadOptions,
        options: Options,
        plan: Json,
    ) -> None:
        """`plan` is the data of the timeline's `pass` entry."""
        self.plan = plan
        self.progress = Progress()
        self.placeholder_crds: list[str] = []
        self.ended: events.Ended | None = None
        self.stuck: list[str] = []
        self.awaited = False
        self._stop = asyncio.Event()
        self.forced = bool(load_options.unmanaged)
        self._context, self._chains = context, set[str]()
        self._timeout_reason = ""
        self.task = asyncio.create_task(self._run(release, load_options, options))

    @property
    def completed(self) -> bool:
        return self.ended is not None and self.ended.ending is events.Result.COMPLETED

    async def wait(self, *, stop: bool = False) -> None:
        """From now on the timeout runs even under a hold, since a test that waits cannot release it."""
        self.awaited = True
        if stop:
            self._stop.set()
        await asyncio.shield(self.task)

    def failure_message(self) -> str:
        assert self.ended
        head = f"{self.plan['version']} did not complete: {self._timeout_reason or self.ended.ending}"
        return self._context.with_source_paths("\n".join([head, *account(self.ended)]))

    async def _run(self, release: LoadedRelease, load_options: LoadOptions, options: Options) -> None:
        observer = self._context.observer
        watching = asyncio.create_task(self._enforce_timeout())
        try:
            ending = await apply_release(
                self._context.connection, load_options, release, options, self._on_event, self._stop
            )
        finally:
            watching.cancel()
        await observer.catch_up()
        observer.mark("end", "stuck" if self._timeout_reason else ending.value, stuck=self.stuck)

    def _on_event(self, event: events.Event) -> None:
        context = self._context
        self.progress(event)
        context.add_log(log_lines(event))
        match event:
            case events.PassStarted():
                context.observer.mark("pass", "forced" if self.forced else event.mode.value, **self.plan)
            case events.TaskStarted(task=task) if chain_of(task) not in self._chains:
                self._chains.add(chain_of(task))
                context.observer.mark("chain", chain_of(task))
            case events.TaskApplied(task=task, outcome=ApplyResult.CREATED):
                context.cleanup.track(task.manifest.api_version, task.manifest.identity)
            case events.StoodIn(identity=identity):
                self.placeholder_crds += [identity.name] if identity.group else []
                context.cleanup.track(f"{identity.group}/v1".lstrip("/"), identity)
            case events.Warned() if not self.forced:
                context.warn(event.message)
            case events.Ended():
                self.ended = event

    async def _enforce_timeout(self) -> None:
        while not self._timeout_reason:
            await asyncio.sleep(0.1)
            if self._context.holds and not self.awaited:
                continue
            for task, held in self.progress.held.items():
                names = self._operators(lambda plan: plan["chain"] == chain_of(task))  # noqa: B023
                limit = max(map(self._context.thresholds.finish_for, names or [""]))
                if time.time() - max(held.since.timestamp(), self._context.released_at) > limit:
                    self._timeout_reason = f"the harness gave up after {limit:g}s, its threshold `finish`"
                elif self._keeps_crashing(task):
                    self._timeout_reason = (
                        f"the harness gave up after {_MAX_RESTARTS} restarts of {task.manifest.identity}"
                    )
        waiting = [
            task for task, each in self.progress.held.items() if each.blocker.reason != "DependencyPending"
        ]
        chains, refs = set(map(chain_of, waiting)), {task.manifest.identity.ref for task in waiting}
        if self._context.holds:  # Then no operator is to blame.
            self._timeout_reason += ". The test is still holding something back: release that before waiting"
        else:
            self.stuck += self._operators(
                lambda plan: plan["chain"] in chains or bool(refs & {*plan["workloads"]})
            )
        self._stop.set()

    def _operators(self, chosen: Callable[[Json], bool]) -> Sequence[str]:
        return [name for name, plan in self.plan["operators"].items() if chosen(plan)]

    def _keeps_crashing(self, task: Task) -> bool:
        pods = (pod.data for pod in self._context.observer.latest("pod"))
        return any(
            pod["workload"] == task.manifest.identity.ref
            and pod["restarts"] >= _MAX_RESTARTS
            and not pod["running"]
            for pod in pods
        )
