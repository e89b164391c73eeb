"""The harness's state in one cluster. Everything here runs on its event loop."""

import asyncio
import itertools
import warnings
from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

from cvo.engine.callbacks import Callbacks
from cvo.errors import UsageError
from cvo.explain.gather import collect
from cvo.explain.snapshot import Snapshot
from cvo.kube.client import Client, connect
from cvo.kube.discovery import Discovery
from cvo.kube.retry import retry_transient
from cvo.objects import JOB, WORKLOADS, Json, Kind, mappings
from cvo.payload.exclusion_rules import Unmanaged
from cvo.payload.options import LoadOptions
from cvo.payload.selected_payload import Payload
from cvo.state import own_crds
from cvo.state.journal_format import Journal
from cvo.state.live_secrets import hide_live_secrets
from cvo.status.decide_rollout import RolloutOptions
from cvo.testenv.container_command import Runs
from cvo.testenv.isolation import check_isolation
from cvo.testenv.simulated_operators import Script, SimulatedOperators
from cvo.testing import releases
from cvo.testing.contract.thresholds import Thresholds
from cvo.testing.releases import Release
from cvo.testing.runtime import staging
from cvo.testing.runtime.activity import Activity
from cvo.testing.runtime.cleanup import Cleanup
from cvo.testing.runtime.level_holds import LevelHolds
from cvo.testing.runtime.map_images import mapped_workloads, named_operators, templates, with_isolation
from cvo.testing.runtime.observer import Observer
from cvo.testing.runtime.openshift_fixtures import OpenShiftFixtures
from cvo.testing.runtime.pod_hold import PodHolds
from cvo.testing.runtime.providers import Provider
from cvo.testing.runtime.retry_policy import default_seconds
from cvo.testing.runtime.rollout import HarnessRollout, RolloutContext
from cvo.testing.runtime.samples import crds_of
from cvo.testing.runtime.setup import Setup
from cvo.testing.runtime.watchdog import watch_server
from cvo.testing.timeline import Timeline

_OUTAGE_SECONDS = 180
"""Longer than an API server takes to restart on a busy kind node."""


class Session:
    def __init__(
        self,
        client: Client,
        group: asyncio.TaskGroup,
        provider: Provider,
        cleanup: Cleanup,
        scratch: Path,
        thresholds: Thresholds,
        setup: Setup,
    ) -> None:
        self.client, self.group, self.provider, self.thresholds = client, group, provider, thresholds
        self.scratch, self.setup, self.redactor = scratch, setup, setup.redactor
        self.observer = Observer(client, group, cleanup.ignored_namespaces)
        self.fixtures = OpenShiftFixtures(client, group, cleanup, default_seconds(thresholds))
        self.pod_holds = PodHolds(client, group, self.observer, cleanup)
        self.level_holds = LevelHolds(self.observer)
        self.context = RolloutContext(
            provider.connection, self.observer, thresholds, cleanup, setup.redactor, setup.needs_images
        )
        self.activity = Activity(provider.audit_log, self.observer, self.redactor)
        self.commands: Runs = {}
        """What runs each image, of every release so far."""
        self.scripts: dict[str, Script] = {}
        self._simulator = SimulatedOperators(client, group, self.scripts.get, {})
        self.rollouts: list[HarnessRollout] = []
        self.plans: dict[str, Json] = {}
        self.plain_operators: dict[str, set[str]] = {}
        """The workloads of each operator that has no ClusterOperator."""
        self.stuck_at: Snapshot | None = None
        """The cluster as it was before the harness forced an update onwards."""
        self.shipped = self.observer.shipped
        self.releases: list[Release] = []
        self.payloads: list[Payload] = []
        self._images: set[str] = set()
        self._folders = (scratch / f"release-{number}" for number in itertools.count())

    @property
    def namespace(self) -> str:
        """For a sample that names none."""
        return releases.namespace_of(self.releases[-1]) or "default"

    def plan_of(self, operator: str) -> Json:
        self.workloads_of(operator)
        if operator not in self.plans:
            raise UsageError(f'the operator "{operator}" has no ClusterOperator')
        return self.plans[operator]

    def workloads_of(self, operator: str) -> Collection[str]:
        known = {name: plan["workloads"] for name, plan in self.plans.items()} | self.plain_operators
        if operator not in known:
            why = "no run maps a workload's image" if self.rollouts else "nothing has been installed"
            names = ", ".join(known) or f"none, since {why}"
            raise UsageError(f'there is no operator "{operator}"; the operators are {names}')
        return set(known[operator])

    def under_test(self) -> list[str]:
        """The operators that really run, and have a ClusterOperator."""
        return [name for name, plan in self.plans.items() if not plan["scripted"]]

    def operators(self) -> list[str]:
        """All that really run."""
        return [*self.under_test(), *self.plain_operators]

    def operator_workloads(self) -> set[str]:
        return {ref for name in self.operators() for ref in self.workloads_of(name)}

    async def give(self, objects: Sequence[Json]) -> None:
        await self.fixtures.apply(objects, self._defined())
        self.setup.given.append((bool(self.rollouts), objects))

    def _defined(self, *more: Payload) -> set[Kind]:
        return {task.defines.kind for each in (*self.payloads, *more) for task in each.tasks if task.defines}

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
        callbacks: Callbacks | None = None,
    ) -> HarnessRollout:
        """`skip_gates` are operators whose gates are left out."""
        self.check_no_rollout()
        if not isinstance(release, Release):
            raise UsageError(f"{release!r} is not a Release; make one with Release.from_folder")
        staged = await asyncio.to_thread(
            staging.stage,
            release,
            self.provider,
            self.setup.runs,
            next(self._folders),
            own_tags=not self._is_as_users_have_it(release),
        )
        payload, images = staged.payload, staged.images
        commands = self.with_isolation(release, staged.commands)
        is_checked = any(command.isolated for command in self.commands.values())
        if not is_checked and any(command.isolated for command in commands.values()):
            await asyncio.to_thread(check_isolation)
        self.fixtures.check_stand_ins(self._defined(payload), crds_of(payload).values())
        self._assign_operators(release, staged, commands)
        self.releases.append(release)
        self.payloads.append(payload)
        self.context.add_release(staged.origins, releases.warnings_of(release))

        plans = {name: plan | {"scripted": name in self.scripts} for name, plan in staged.plans.items()}
        self.plans |= plans
        self._find_plain_operators(payload, commands)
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
            staged.folder,
            unmanaged=tuple(Unmanaged("clusteroperator", "", name) for name in skip_gates),
            namespace=releases.namespace_of(release),
        )
        # As Helm does, so that a workload that was renamed does not run on under its old name.
        options = RolloutOptions(None, force, placeholders=True, prune=releases.has_components(release))
        self.rollouts.append(
            HarnessRollout(
                self.context, staged.loaded, load_options, options, callbacks or self.level_holds, plan
            )
        )
        return self.rollouts[-1]

    def _is_as_users_have_it(self, release: Release) -> bool:
        """Otherwise every image gets the version's tag, and pods are on the host's network."""
        return self.setup.has_samples or releases.has_components(release)

    def with_isolation(self, release: Release, commands: Runs) -> Runs:
        return with_isolation(commands, self.setup.isolate, default=self._is_as_users_have_it(release))

    def _assign_operators(self, release: Release, staged: staging.Staged, commands: Runs) -> None:
        """Ensures that each ClusterOperator's status has exactly one writer: a process, or a script."""
        names = staged.plans.keys()
        for name in releases.neighbours(release):
            self.scripts.setdefault(name, Script())
        if unknown := sorted(self.scripts.keys() - names - self.plans.keys()):
            del self.scripts[unknown[0]]
            raise UsageError(f'"{unknown[0]}" is scripted, but the operators are: {", ".join(names)}')
        if not self.provider.runs_processes:
            return
        mapped = mapped_workloads(commands, staged.payload)
        real = {name for name, plan in staged.plans.items() if mapped.intersection(plan["workloads"])}
        hint = f"The images of {release.version}: {', '.join(staged.images)}"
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
                if not self.setup.script_unmapped:
                    raise UsageError(
                        f'nothing would report for the ClusterOperator "{name}". Run its image with '
                        f'`run(IMAGE, COMMAND)`, or simulate it with `script("{name}")`. {hint}'
                    )
                self.scripts[name] = Script()
        self.commands = {**self.commands, **commands}
        self.provider.add_runs(commands)

    def _find_plain_operators(self, payload: Payload, commands: Runs) -> None:
        """Where the images run, that is every workload, unless ClusterOperators say which are operators."""
        if self.provider.runs_processes:
            running = mapped_workloads(commands, payload)
        else:
            running = set() if self.under_test() else set(templates(payload))
        running -= {ref for plan in self.plans.values() for ref in plan["workloads"]}
        self.plain_operators = named_operators(self.plain_operators, running, taken=self.plans)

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

    async def hide_secrets(self) -> list[str]:
        """By now an operator may have filled one of the release's Secrets. Returns what could not be read."""
        named = [task.identity for payload in self.payloads for task in payload.tasks]
        return await hide_live_secrets(self.redactor, self.client, Journal(), named)

    async def masked_timeline(self) -> Timeline:
        """For what is printed or saved."""
        self.activity.read()
        self.context.warnings += [f"could not read {gap}" for gap in await self.hide_secrets()]
        return Timeline(self.redactor.scrub((await self.timeline()).entries))


class _EndedError(Exception):
    pass


@asynccontextmanager
async def open_session(
    provider: Provider, scratch: Path, thresholds: Thresholds, setup: Setup
) -> AsyncIterator[Session]:
    async with connect(provider.connection) as plain:
        client = Client(plain.transport, manager="cvo-test")
        cleanup = await Cleanup.prepare(client, ephemeral=provider.folder is not None)
        session = None
        try:
            await asyncio.gather(own_crds.ensure_crds(plain, warnings.warn), own_crds.ensure_namespace(plain))
            async with asyncio.TaskGroup() as group:
                session = Session(client, group, provider, cleanup, scratch, thresholds, setup)
                group.create_task(watch_server(plain, _OUTAGE_SECONDS))
                await session.fixtures.set_up()
                yield session
                raise _EndedError  # A group waits for its tasks, and those of this one never end.
        except* _EndedError:
            pass
        finally:
            for rollout in session.rollouts if session else ():
                rollout.task.cancel()
                await asyncio.gather(rollout.task, return_exceptions=True)
            await cleanup.delete_created()
