"""One install or update in a test: runs the engine, marks the timeline, and times out a stuck operator."""

import asyncio
import re
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from cvo.apply.result import ApplyResult
from cvo.engine import events
from cvo.engine.bus import EventBus
from cvo.engine.callbacks import Callbacks
from cvo.engine.error_triage import DEPENDENCY_PENDING
from cvo.engine.one_shot_apply import apply_release
from cvo.engine.sinks.log import log_lines
from cvo.engine.sinks.summary import unfinished_work
from cvo.errors import RefusedError
from cvo.kube.client import connect
from cvo.kube.connection_config import ConnectionOptions
from cvo.objects import Json
from cvo.payload.options import LoadOptions
from cvo.payload.release import LoadedRelease
from cvo.payload.task import Task
from cvo.plan.model import Plan
from cvo.redact import Redactor
from cvo.status.decide_rollout import RolloutOptions
from cvo.status.object_health import HOW_TO_AWAIT
from cvo.testing.contract.thresholds import Thresholds
from cvo.testing.runtime.cleanup import Cleanup
from cvo.testing.runtime.observer import Observer

# A process that has died this often will not be cured by waiting.
_MAX_RESTARTS = 5
_NO_IMAGE = re.compile("ErrImageNeverPull|InvalidImageName|ImagePullBackOff")


def chain_of(task: Task) -> str:
    return f"{task.level or '-'}/{task.component}"


def operator_plans(update: Plan) -> dict[str, Json]:
    """For the timeline: what the release asks of each operator, and its place in an update."""
    applied, node_of = [task for task in update.tasks if task.applies], update.graph.node_of
    return {
        name: {
            "versions": dict(task.versions),
            "level": task.level,
            "chain": chain_of(task),
            "workloads": [other.identity.ref for other in update.workloads_of(task)],
            "later": sorted(
                {chain_of(t) for t in applied if node_of[t].stage > node_of[task].stage} - {chain_of(task)}
            ),
        }
        for name, task in update.operators.items()
    }


@dataclass(slots=True)
class RolloutContext:
    """What a test's rollouts share."""

    connection: ConnectionOptions
    observer: Observer
    thresholds: Thresholds
    cleanup: Cleanup
    redactor: Redactor
    needs_images: bool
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
        without_flag = message.removesuffix(HOW_TO_AWAIT)  # A test has no such flag.
        self.warnings.append(self.with_source_paths(without_flag))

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
        options: RolloutOptions,
        callbacks: Callbacks,
        plan: Json,
    ) -> None:
        """`plan` is the data of the timeline's `pass` entry."""
        self.plan = plan
        self._bus = EventBus(self._on_event, redactor=context.redactor)
        self.progress = self._bus.progress
        self.placeholder_crds: list[str] = []
        self.ended: events.Ended | None = None
        self.stuck: list[str] = []
        self.awaited = False
        self._stop = asyncio.Event()
        self.forced = bool(load_options.unmanaged)
        self._context, self._chains = context, set[str]()
        self._timeout_reason = ""
        self.task = asyncio.create_task(self._run(release, load_options, options, callbacks))

    @property
    def completed(self) -> bool:
        return self.ended is not None and self.ended.result is events.Result.COMPLETED

    async def wait(self, *, stop: bool = False) -> None:
        """From now on the timeout runs even under a hold, since a test that waits cannot release it."""
        self.awaited = True
        if stop:
            self._stop.set()
        await asyncio.shield(self.task)

    async def end(self) -> None:
        """Waits for it. A refusal counts as a failure, and is not raised."""
        with suppress(RefusedError):
            await self.task

    def failure_message(self) -> str:
        if self.ended is None:
            return f"{self.plan['version']} was refused: {self.task.exception()}"
        head = f"{self.plan['version']} did not complete: {self._timeout_reason or self.ended.result}"
        return self._context.with_source_paths("\n".join([head, *unfinished_work(self.ended)]))

    async def _run(
        self, release: LoadedRelease, load_options: LoadOptions, options: RolloutOptions, callbacks: Callbacks
    ) -> None:
        observer = self._context.observer
        watching = asyncio.create_task(self._enforce_timeout())
        try:
            with self._bus.redactor.masking_errors():
                async with connect(self._context.connection) as client:
                    self.ended = await apply_release(
                        client, load_options, release, options, self._bus, self._stop, callbacks
                    )
        finally:
            watching.cancel()
        await observer.catch_up()
        observer.mark("end", "stuck" if self._timeout_reason else self.ended.result.value, stuck=self.stuck)

    def _on_event(self, event: events.Event) -> None:
        context = self._context
        context.add_log(log_lines(event))
        match event:
            case events.RolloutStarted():
                context.observer.mark("pass", "forced" if self.forced else event.plan.mode.value, **self.plan)
            case events.TaskStarted(task=task) if chain_of(task) not in self._chains:
                self._chains.add(chain_of(task))
                context.observer.mark("chain", chain_of(task))
            case events.TaskApplied(task=task, outcome=ApplyResult.CREATED):
                context.cleanup.track(task.api_version, task.identity)
            case events.PlaceholderCreated(identity=identity):
                self.placeholder_crds += [identity.name] if identity.group else []
                context.cleanup.track(f"{identity.group}/v1".lstrip("/"), identity)
            case events.Warned() if not self.forced:
                context.warn(event.message)

    async def _enforce_timeout(self) -> None:
        while not self._timeout_reason:
            await asyncio.sleep(0.1)
            if self.awaited or not self._context.holds:
                self._timeout_reason = self._why_give_up()
        waiting = [
            task for task, each in self.progress.blocked.items() if each.blocker.reason != DEPENDENCY_PENDING
        ]
        chains, refs = set(map(chain_of, waiting)), {task.identity.ref for task in waiting}
        if self._context.holds:  # Then no operator is to blame.
            self._timeout_reason += ". The test is still holding something back: release that before waiting"
        else:
            for name, plan in self.plan["operators"].items():
                if plan["chain"] in chains or refs.intersection(plan["workloads"]):
                    self.stuck.append(name)
        self._stop.set()

    def _why_give_up(self) -> str:
        """Empty while every blocked task still has time."""
        reason = ""
        for task, held in self.progress.blocked.items():
            names = [name for name, plan in self.plan["operators"].items() if plan["chain"] == chain_of(task)]
            limit = max(map(self._context.thresholds.finish_for, names or [""]))
            if time.time() - max(held.since.timestamp(), self._context.released_at) > limit:
                reason = f"the harness gave up after {limit:g}s, its threshold `finish`"
            elif self._keeps_crashing(task):
                reason = f"the harness gave up after {_MAX_RESTARTS} restarts of {task.identity}"
            elif _NO_IMAGE.search(held.blocker.detail) and self._context.needs_images:
                reason = f"the harness gave up, since {task.identity} cannot get its image"
        return reason

    def _keeps_crashing(self, task: Task) -> bool:
        pods = (pod.data for pod in self._context.observer.latest("pod"))
        return any(
            pod["workload"] == task.identity.ref and pod["restarts"] >= _MAX_RESTARTS and not pod["ready"]
            for pod in pods
        )
