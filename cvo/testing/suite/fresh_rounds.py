"""Fresh installs of the new release, in other clusters, for the update to be compared with."""

import asyncio
import tempfile
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from pathlib import Path

from cvo.objects import SECRET, dig
from cvo.payload.manifests import Manifest
from cvo.testing.contract.thresholds import Thresholds
from cvo.testing.general.fresh import kinds_in, mismatches, shortfall
from cvo.testing.general.record import Record, Stage
from cvo.testing.releases import Release
from cvo.testing.runtime import operator_logs
from cvo.testing.runtime.admission_policy import serves_policies
from cvo.testing.runtime.baseline import Baseline
from cvo.testing.runtime.operator_pods import pods_of
from cvo.testing.runtime.recorder import Recorder
from cvo.testing.runtime.samples import SampleError
from cvo.testing.runtime.session import Session, open_session
from cvo.testing.runtime.write_gate import WriteGate

_LOOK_AGAIN = 0.5


async def look_patiently(recorder: Recorder, patience: Callable[[Stage], float]) -> Stage:
    """Looks again until the stage is right. `patience` says how long its faults are given to pass."""
    began = time.monotonic()
    while (stage := await recorder.look()).works and time.monotonic() - began < patience(stage):
        await asyncio.sleep(_LOOK_AGAIN)
    return stage


def patience_with(stage: Stage, fresh: Stage | None, second: Stage | None, thresholds: Thresholds) -> float:
    """A name or a field that differs may be random, so it is not waited for as long. A Secret's surely is."""
    found = list(mismatches(stage, fresh, second)) if fresh and fresh.works and stage.works else []
    if not (found and fresh):
        return 0
    is_unhealthy = any(
        fresh.is_healthy(each.identity) and not stage.is_healthy(each.identity) for each in found
    )
    if is_unhealthy or kinds_in(stage) != kinds_in(fresh):
        return thresholds.settle
    return thresholds.watch / 2 if any(each.identity.type != SECRET for each in found) else 0


class FreshRounds:
    def __init__(
        self,
        session: Session,
        record: Record,
        release: Release,
        samples: Sequence[Manifest],
        log: Callable[[str], None],
    ) -> None:
        self.first_is_done = asyncio.Event()
        self._session, self._record, self._release, self._samples = session, record, release, samples
        self._log = log

    async def install(self, *, kill: bool) -> None:
        record = self._record
        async with _another_session(self._session) as session:
            baseline = await Baseline.take(session.client)
            recorder = await self._install(session)
            record.fresh_idle = await self._at_rest(session, recorder)
            record.fresh = fresh = await self._with_samples(session, recorder)
            self.first_is_done.set()
            if not fresh.works:
                record.missing.setdefault("killed", "It needs a fresh install that works")
                return
            if kill:
                await baseline.restore(session.client)
                await self._kill(session, fresh)

    async def install_again(self, updated: Callable[[], Awaitable[object]] | None) -> None:
        """If anything differs. `updated` returns once that can be told. With None, it is not waited for."""
        record, fresh = self._record, self._record.fresh
        if not (fresh and fresh.works):
            return
        if updated:
            await updated()
        if not updated or any(any(mismatches(each, fresh)) for each in self._to_compare()):
            self._log("Installing it fresh again, to see what differs anyway")
            await self._again(fresh)
            if (second := record.second_fresh) and shortfall(second, fresh):
                self._log("Installing it fresh once more, since the first install had not finished")
                record.fresh, record.second_fresh = second, None
                await self._again(second)

    async def _install(self, session: Session) -> Recorder:
        async def give(after_install: bool) -> None:
            for _, objects in (each for each in session.setup.given if each[0] == after_install):
                await session.fixtures.apply(objects)

        recorder = Recorder(session)
        await give(after_install=False)
        for name, script in self._session.scripts.items():
            await session.script(name, script)
        rollout = await session.start(self._release, force=True)
        await rollout.end()
        if rollout.completed:
            await give(after_install=True)
        return recorder

    async def _at_rest(self, session: Session, recorder: Recorder) -> Stage:
        if session.rollouts[-1].completed:
            await recorder.rest()
        return await recorder.look()

    async def _with_samples(self, session: Session, recorder: Recorder) -> Stage:
        try:
            if session.rollouts[-1].completed:
                await recorder.create(self._samples)
        except SampleError as error:
            return replace(await recorder.look(), failure=str(error))
        return await self._at_rest(session, recorder)

    async def _kill(self, session: Session, fresh: Stage) -> None:
        record = self._record
        if not await serves_policies(session.client):
            record.missing["killed"] = "It needs a cluster that serves ValidatingAdmissionPolicy"
            return
        self._log("Installing it fresh again, and killing it at each write")
        recorder = await self._install(session)
        if not (idle := await self._at_rest(session, recorder)).works:
            record.missing["killed"] = f"The second install did not work. {idle.failure}"
            return
        gate, pods = WriteGate(session, recorder), pods_of(session, session.operator_workloads())
        await gate.close(
            {
                f"system:serviceaccount:{p['metadata']['namespace']}:{dig(p, 'spec', 'serviceAccountName')}"
                for p in pods
            }
        )
        try:
            await recorder.create(self._samples)
        except SampleError as error:  # Its webhook may have to write something.
            record.missing["killed"] = f"With its writes held back, {error}"
            return
        await gate.kill_at_each_write()
        record.kills, record.kills_ran_out = tuple(gate.kills), gate.ran_out
        record.killed = await look_patiently(
            recorder, lambda stage: patience_with(stage, fresh, None, session.thresholds)
        )

    async def _again(self, fresh: Stage) -> None:
        """In yet another cluster, so that what is a cluster's own, such as its CA, differs too."""
        record, thresholds = self._record, self._session.thresholds

        def patience(stage: Stage) -> float:
            if shortfall(fresh, stage):
                return thresholds.settle
            return max(
                (patience_with(each, fresh, stage, thresholds) for each in self._to_compare()), default=0
            )

        async with _another_session(self._session) as session:
            recorder = await self._install(session)
            if (second := await self._with_samples(session, recorder)).works:
                record.second_fresh = await look_patiently(recorder, patience)
            else:
                record.missing["second_fresh"] = f"The second fresh install did not work. {second.failure}"

    def _to_compare(self) -> list[Stage]:
        return [stage for stage in (self._record.updated, self._record.killed) if stage and stage.works]


@asynccontextmanager
async def _another_session(first: Session) -> AsyncIterator[Session]:
    with tempfile.TemporaryDirectory(dir=first.scratch) as name:
        starting = asyncio.create_task(asyncio.to_thread(first.provider.another, Path(name)))
        try:
            async with open_session(
                await asyncio.shield(starting), Path(name), first.thresholds, first.setup
            ) as session:
                try:
                    yield session
                finally:
                    for operator in session.operators():
                        session.setup.other_logs.update(await operator_logs.logs(session, operator))
        finally:
            # A thread cannot be cancelled, so a cluster that is starting is ended once it has started.
            with suppress(Exception):
                await asyncio.to_thread((await starting).close)
