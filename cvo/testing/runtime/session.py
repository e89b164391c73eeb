"""The harness's state in one cluster. Everything here runs on its event loop."""

import asyncio
import itertools
import time
import warnings
from collections.abc import AsyncIterator, Callable, Collection, Iterable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path
from typing import TypeVar

from cvo.engine.callbacks import Hooks
from cvo.errors import UsageError
from cvo.explain.gather import collect
from cvo.explain.snapshot import Snapshot
from cvo.kube.client import Client, connect
from cvo.kube.discovery import Discovery
from cvo.kube.retry import retry_transient
from cvo.objects import JOB, WORKLOADS, Json, mappings
from cvo.payload import build
from cvo.payload.exclusion_rules import Selection, Unmanaged
from cvo.payload.options import LoadOptions
from cvo.payload.selected_payload import Payload, select
from cvo.plan.graph import Mode, Node
from cvo.plan.model import Plan
from cvo.state import own_crds
from cvo.state.journal_format import Journal
from cvo.state.live_secrets import hide_live_secrets
from cvo.status.decide_rollout import RolloutOptions
from cvo.testenv.simulated_operators import Script, SimulatedOperators
from cvo.testing import releases
from cvo.testing.contract.thresholds import Thresholds
from cvo.testing.releases import Release
from cvo.testing.runtime.cleanup import Cleanup
from cvo.testing.runtime.map_images import Run, commands_for, mapped_operators, pod_specs
from cvo.testing.runtime.observer import Observer
from cvo.testing.runtime.openshift_fixtures import OpenShiftFixtures
from cvo.testing.runtime.pod_hold import PodHolds
from cvo.testing.runtime.providers import Provider
from cvo.testing.runtime.rollout import HarnessRollout, RolloutContext, operator_plans
from cvo.testing.timeline import Timeline

T = TypeVar("T")


async def poll(check: Callable[[], T], seconds: float | None = None) -> T:
    """The first true value of `check`, or its last when the time is up."""
    deadline = time.monotonic() + (float("inf") if seconds is None else seconds)
    while not (result := check()) and time.monotonic() < deadline:
        await asyncio.sleep(0.02)
    return result


class LevelHolds(Hooks):
    def __init__(self, observer: Observer) -> None:
        self._levels: list[str] = []
        self.waiting_at: str | None = None
        self._observer = observer

    @contextmanager
    def holding(self, level: str) -> Iterator[None]:
        self._levels.append(level)
        try:
            yield
        finally:
            self._levels.remove(level)

    async def before_stage(self, stage: Sequence[Node]) -> None:
        here = {node.tasks[0].level for node in stage}
        if held := next((level for level in self._levels if level in here), None):
            await self._observer.catch_up()
            self._observer.mark("held", f"level/{held}")
            self.waiting_at = held
            try:
                await poll(lambda: here.isdisjoint(self._levels))
            finally:
                self.waiting_at = None


class Session:
    def __init__(
        self,
        client: Client,
        group: asyncio.TaskGroup,
        provider: Provider,
        cleanup: Cleanup,
        scratch: Path,
        thresholds: Thresholds,
    ) -> None:
        self.client, self.group, self.provider, self.thresholds = client, group, provider, thresholds
        self.observer = Observer(client, group, cleanup.ignored_namespaces)
        self.fixtures = OpenShiftFixtures(client, group, cleanup)
        self.pod_holds = PodHolds(client, group, self.observer, cleanup)
        self.level_holds = LevelHolds(self.observer)
        self.context = RolloutContext(provider.connection, self.observer, thresholds, cleanup)
        self.redactor = self.context.redactor
        self._runs: list[Run] = []
        self.scripts: dict[str, Script] = {}
        self._simulator = SimulatedOperators(client, group, self.scripts.get, {})
        self._script_unmapped = False
        self.rollouts: list[HarnessRollout] = []
        self.plans: dict[str, Json] = {}
        self.stuck_at: Snapshot | None = None
        """The cluster as it was before the harness forced an update onwards."""
        self.shipped: set[str] = set()
        """The workloads of every release so far."""
        self.payloads: list[Payload] = []
        self._images: set[str] = set()
        self._folders = (scratch / f"release-{number}" for number in itertools.count())

    def plan_of(self, operator: str) -> Json:
        if operator not in self.plans:
            known = ", ".join(self.plans) or "none, since nothing has been installed"
            raise UsageError(f'there is no operator "{operator}"; the operators are {known}')
        return self.plans[operator]

    def under_test(self) -> list[str]:
        return [name for name, plan in self.plans.items() if not plan["scripted"]]

    def add_runs(self, runs: Iterable[Run]) -> None:
        self._runs += runs

    def script_unmapped_operators(self) -> None:
        """Without this, an operator that nothing runs is an error."""
        self._script_unmapped = True

    async def script(self, operator: str, script: Script) -> None:
        self.scripts[operator] = script
        await self._simulator.sync(operator)

    async def keep_stuck_snapshot(self) -> None:
        self.stuck_at = await collect(self.client, redactor=self.redactor)

    def check_no_rollout(self) -> None:
        if self.rollouts and not self.rollouts[-1].task.done():
            raise UsageError("an update is still running; wait for it, or stop it")

    async def start(
        self,
        release: Release,
        *,
        force: bool = False,
        skip_gates: Collection[str] = (),
        hooks: Hooks | None = None,
    ) -> HarnessRollout:
        """`skip_gates` are operators whose gates are left out."""
        self.check_no_rollout()
        if not isinstance(release, Release):
            raise UsageError(f"{release!r} is not a Release; make one with Release.from_folder")
        names = releases.image_names(release)
        placed = await asyncio.to_thread(self.provider.place_images, dict(names.values()))
        images = {original: placed[real] for original, (real, _) in names.items()}
        folder = next(self._folders)
        files = releases.files_of(release, images)
        built = build.write_folder(files, folder)
        payload = select(built, Selection())
        plans = operator_plans(Plan.of(payload, Mode.UPDATE))
        self._assign_operators(release, payload, plans, images)
        self.payloads.append(payload)
        self.context.add_release({file.path: file.origin for file in files}, releases.warnings_of(release))

        plans = {name: plan | {"scripted": name in self.scripts} for name, plan in plans.items()}
        self.plans |= plans
        self.shipped |= {t.identity.ref for t in payload.tasks if t.type in (*WORKLOADS, JOB)}
        retired, self._images = self._images - set(images.values()), set(images.values())
        plan = {
            "version": release.version,
            "operators": plans,
            "workloads": sorted(self.shipped),
            "retired": sorted(retired),
        }
        await self.fixtures.add_version(release.version)
        await self.observer.catch_up()
        load_options = LoadOptions(
            folder, unmanaged=tuple(Unmanaged("clusteroperator", "", name) for name in skip_gates)
        )
        options = RolloutOptions(None, force, placeholders=True)
        self.rollouts.append(
            HarnessRollout(self.context, built, load_options, options, hooks or self.level_holds, plan)
        )
        return self.rollouts[-1]

    def _assign_operators(
        self, release: Release, payload: Payload, plans: dict[str, Json], images: dict[str, str]
    ) -> None:
        """Ensures that each ClusterOperator's status has exactly one writer: a process, or a script."""
        names = plans.keys()
        for name in releases.neighbours(release):
            self.scripts.setdefault(name, Script())
        if unknown := sorted(self.scripts.keys() - names - self.plans.keys()):
            del self.scripts[unknown[0]]
            raise UsageError(f'"{unknown[0]}" is scripted, but the operators are: {", ".join(names)}')
        if not self.provider.runs_processes:
            return
        specs = pod_specs(payload, plans)
        commands = commands_for(self._runs, release, payload, specs, images)
        real = mapped_operators(commands, specs)
        hint = f"The images of {release.version}: {', '.join(images)}"
        for name in names:
            if name in real and name in self.scripts:
                raise UsageError(
                    f'"{name}" would both run in {release.version} and be scripted. Map it in every release.'
                )
            if name not in real and name not in self.scripts:
                if name in self.plans:
                    raise UsageError(
                        f'"{name}" ran before, but no run maps its image in {release.version}. {hint}'
                    )
                if not self._script_unmapped:
                    raise UsageError(
                        f'nothing would report for the ClusterOperator "{name}". Run its image with '
                        f'`run(IMAGE, COMMAND)`, or simulate it with `script("{name}")`. {hint}'
                    )
                self.scripts[name] = Script()
        self.provider.add_runs(commands)

    async def timeline(self) -> Timeline:
        await self.observer.catch_up()
        discovery, recorded = Discovery(self.client), self.observer.timeline()
        statuses = (entry.data for entry in recorded.of("operator") if entry.name not in self.scripts)
        groups = {
            str(r.get("group") or "") for data in statuses for r in mappings(data, "status", "relatedObjects")
        }
        for group in sorted(groups):
            served = sorted(await retry_transient(lambda: discovery.plurals(group)))  # noqa: B023
            if [{"resources": served}] != [entry.data for entry in recorded.of("discovery", group)[-1:]]:
                self.observer.mark("discovery", group, resources=served)
        return self.observer.timeline()

    async def masked_timeline(self) -> Timeline:
        """For what is printed or saved. By now an operator may have filled one of the release's Secrets."""
        named = [task.identity for payload in self.payloads for task in payload.tasks]
        self.context.warnings += [
            f"could not read {gap}"
            for gap in await hide_live_secrets(self.redactor, self.client, Journal(), named)
        ]
        return Timeline(self.redactor.scrub((await self.timeline()).entries))


@asynccontextmanager
async def open_session(provider: Provider, scratch: Path, thresholds: Thresholds) -> AsyncIterator[Session]:
    async with connect(provider.connection) as plain:
        client = Client(plain.transport, manager="cvo-test")
        cleanup = await Cleanup.prepare(client, ephemeral=provider.folder is not None)
        session = None
        try:
            await asyncio.gather(own_crds.ensure_crds(plain, warnings.warn), own_crds.ensure_namespace(plain))
            async with asyncio.TaskGroup() as group:
                session = Session(client, group, provider, cleanup, scratch, thresholds)
                await session.fixtures.set_up()
                yield session
        finally:
            for rollout in session.rollouts if session else ():
                rollout.task.cancel()
                await asyncio.gather(rollout.task, return_exceptions=True)
            await cleanup.delete_created()
