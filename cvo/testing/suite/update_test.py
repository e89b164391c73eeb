"""The steps that exercise G1 to G11, around an install and an update that someone else runs."""

import asyncio
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from cvo.kube.discovery import Discovery
from cvo.kube.errors import KubeError, first_cause
from cvo.objects import CRD, NAMESPACE, is_terminating
from cvo.payload.kinds import is_built_in
from cvo.payload.manifests import Manifest
from cvo.payload.selected_payload import Payload
from cvo.testing.contract.verdicts import Outcome, Report
from cvo.testing.contract.waivers import Waiver
from cvo.testing.general.checker import RULES, check_record
from cvo.testing.general.record import Operator, Record, Stage
from cvo.testing.general.running import NO_AUDIT_LOG
from cvo.testing.general.samples import left_behind
from cvo.testing.releases import Release
from cvo.testing.runtime.garbage import collect_garbage
from cvo.testing.runtime.recorder import Recorder
from cvo.testing.runtime.samples import check_samples, crds_of
from cvo.testing.runtime.session import Session
from cvo.testing.suite.fresh_rounds import FreshRounds, look_patiently, patience_with

FRESH_INSTALL, KILL, ROLLBACK, DELETE = STEPS = (
    "fresh-install",
    "kill-mid-write",
    "rollback",
    "delete-samples",
)
_NEEDED_BY = {FRESH_INSTALL: {"G6", "G8", "G10"}, KILL: {"G8"}, ROLLBACK: {"G11"}, DELETE: {"G10"}}
_STAGES = {
    FRESH_INSTALL: ("fresh", "killed"),
    KILL: ("killed",),
    ROLLBACK: ("rolled_back",),
    DELETE: ("deleted",),
}


class UpdateTest:
    def __init__(self, session: Session, log: Callable[[str], None] = lambda text: None) -> None:
        self.record = Record(audited=session.activity.audited, settle=session.thresholds.settle)
        self._session, self._log = session, log
        self._recorder = Recorder(session)
        self._skipped: set[str] = set()
        self._fresh: FreshRounds | None = None
        self._fresh_task: asyncio.Task[None] | None = None
        self._fresh_error: BaseException | None = None
        self._is_updated = asyncio.Event()

    @property
    def samples(self) -> list[Manifest]:
        return list(self._recorder.samples.values())

    def skip(self, steps: Collection[str], why: str) -> None:
        for step in set(steps).intersection(STEPS) - self._skipped:
            self._skipped.add(step)
            self.record.missing = dict.fromkeys(_STAGES[step], why) | self.record.missing

    async def exercise(self, rules: Collection[str]) -> None:
        """For a test that has run the install and the update itself: the steps that these rules need."""
        steps = {step for step in STEPS if not _NEEDED_BY[step].isdisjoint(rules)}
        is_undone = self.record.rolled_back or self.record.deleted
        if not is_undone and not await self.after_update():
            return
        before, after = self.record.installed, self.record.updated
        if "G4" in rules and before and after and before.operands.keys() - after.objects.keys():
            steps.add(FRESH_INSTALL)
        if FRESH_INSTALL in steps:
            await self.start_fresh(
                self._session.releases[-1],
                self.samples,
                kill=KILL in steps,
                to_compare=not {"G6", "G8"}.isdisjoint(rules),
            )
        if not is_undone:
            await self.compare()
        await self.finish(steps)

    async def start_fresh(
        self,
        release: Release,
        samples: Sequence[Manifest],
        *,
        kill: bool = True,
        to_compare: bool = True,
        first: bool = False,
    ) -> None:
        """The fresh installs go on in the background, unless they must come `first`.

        Unless they are `to_compare` field by field, one is enough.
        """
        if not self.record.audited:
            self.skip([FRESH_INSTALL], NO_AUDIT_LOG.why)
        if not samples:
            self.record.missing["killed"] = "It needs a sample"
        kill = kill and KILL not in self._skipped and bool(samples) and not self.record.killed
        has_enough = self.record.second_fresh if to_compare else self.record.fresh
        if FRESH_INSTALL in self._skipped or (has_enough and not kill):
            return
        self._log(f"Installing {release.version} fresh in a second cluster, to compare")
        self._fresh = fresh = FreshRounds(self._session, self.record, release, samples, self._log)

        async def run() -> None:
            try:
                await fresh.install(kill=kill)
                if to_compare:
                    await fresh.install_again(None if first else self._is_updated.wait)
            except Exception as error:  # The step that needs its result raises it.
                self._fresh_error = first_cause(error)
            finally:
                fresh.first_is_done.set()

        self._fresh_task = self._session.group.create_task(run())
        if first:
            await self._end_fresh()

    async def _end_fresh(self, *, cancel: bool = False) -> None:
        if self._fresh_task:
            if cancel:
                self._fresh_task.cancel()
            await asyncio.wait([self._fresh_task])
        if self._fresh_error and not cancel:
            raise self._fresh_error

    async def create_samples(self, samples: Sequence[Manifest]) -> None:
        """Returns once the operator has come to rest."""
        recorder, record = self._recorder, self.record
        check_samples(samples, self._session.payloads[-1])
        if record.idle is None:
            await recorder.rest()
            record.idle = await recorder.look()
        if not record.idle.works:
            record.installed = record.idle
        else:
            await recorder.create(samples)
            record.samples = {identity: sample.body() for identity, sample in recorder.samples.items()}
            await recorder.rest()

    async def before_update(self, *, watch: bool) -> bool:
        """Whether the old version works."""
        if self._session.rollouts[-1].completed:
            await self._recorder.rest(watch=watch)
        installed, was = await self._recorder.look(), self.record
        if was.updated:  # What was seen of an earlier update says nothing of this one.
            self.record = Record(samples=was.samples, audited=was.audited, settle=was.settle, idle=was.idle)
        self.record.installed = installed
        self._recorder.begin()
        return installed.works

    async def after_update(self, *, insist: bool = True) -> bool:
        """Whether the new version works."""
        if self._session.rollouts[-1].completed:
            await self._recorder.rest(watch=True, insist=insist)
        self.record.updated = await self._recorder.look()
        if self.record.updated.operator_pods and not self.record.updated.works:
            self.record.missing["updated"] = "It needs a new version that runs"
        return self.record.updated.works

    async def compare(self) -> None:
        """What looks wrong after the update gets time to come right."""
        record, thresholds = self.record, self._session.thresholds
        if self._fresh:
            await self._fresh.first_is_done.wait()

        def patience(stage: Stage) -> float:
            record.updated = stage
            return max(patience_with(stage, record.fresh, None, thresholds), self._patience_with("G3"))

        if record.updated and record.updated.rested:  # Something may have changed again meanwhile.
            await self._recorder.rest(insist=True)
        record.updated = await look_patiently(self._recorder, patience)
        self._is_updated.set()

    def _patience_with(self, rule: str) -> float:
        outcomes = {verdict.outcome for verdict in self.report(only=[rule]).verdicts}
        return self._session.thresholds.settle if outcomes & {Outcome.FAILED, Outcome.WARNED} else 0

    async def finish(self, steps: Collection[str] = STEPS) -> None:
        """The steps that undo the update."""
        session, record = self._session, self.record
        if not (record.updated and record.updated.works):
            await self._end_fresh(cancel=True)
            return
        self._is_updated.set()
        if len(session.releases) < 2:
            self.skip([ROLLBACK], "It needs an update")
        is_new, steps = True, set(steps) - self._skipped
        if ROLLBACK in steps and not record.rolled_back:
            is_new = await self._roll_back(*session.releases[-2:])
        if not is_new:
            record.missing["deleted"] = "The update did not complete again after the rollback"
        elif DELETE in steps and record.samples and not record.deleted:
            await self._delete_samples()
        await self._end_fresh()

    async def _roll_back(self, old: Release, new: Release) -> bool:
        """And forward again. Returns whether that worked."""
        recorder, record = self._recorder, self.record
        self._log(f"Rolling back to {old.version}")
        recorder.begin()
        if await self._roll(old):
            await recorder.rest(watch=True)

        def patience(stage: Stage) -> float:
            record.rolled_back = stage
            return self._patience_with("G11")

        record.rolled_back = await look_patiently(recorder, patience)
        self._log(f"Updating to {new.version} again")
        recorder.begin()
        is_new = await self._roll(new)
        if is_new and DELETE not in self._skipped:
            await recorder.rest()
        return is_new

    async def _roll(self, release: Release) -> bool:
        """It must be forced, and the warning about that is of no use to anyone."""
        warnings = self._session.context.warnings
        count = len(warnings)
        rollout = await self._session.start(release, force=True)
        await rollout.end()
        del warnings[count:]
        return rollout.completed

    async def _delete_samples(self) -> None:
        """Only the custom resources, if there are any: the rest are there for their sake."""
        session, recorder, record = self._session, self._recorder, self.record
        self._log("Deleting the samples")
        custom = [each for each in recorder.samples if not is_built_in(each.type)]
        record.to_delete = frozenset(
            custom or (i for i in recorder.samples if i.type not in (NAMESPACE, CRD))
        )
        recorder.begin()
        for identity in record.to_delete:
            try:
                if found := await Discovery(session.client).locate(
                    identity, recorder.samples[identity].api_version
                ):
                    await session.client.delete(*found)
            except KubeError as error:
                record.refused_deletions[identity] = session.redactor.text(str(error))
        await recorder.rest()
        if self._fresh:
            await self._fresh.first_is_done.wait()

        async def is_finished() -> bool:
            record.deleted = stage = await recorder.look()
            if await collect_garbage(session.client, (stage.objects[each] for each in stage.operands)):
                return False
            left = [stage.objects[each] for each in left_behind(record, stage)]
            return not any(map(is_terminating, left)) and not self.report(only=["G10"], strict=True).failures

        deadline = asyncio.get_running_loop().time() + session.thresholds.settle
        while not await is_finished() and asyncio.get_running_loop().time() < deadline:
            await asyncio.sleep(0.2)

    async def restore_samples(self) -> None:
        """For a cluster that is kept."""
        if (stage := self.record.deleted) and self.record.to_delete.isdisjoint(stage.objects):
            await self._recorder.create(
                [each for each in self.samples if each.identity in self.record.to_delete]
            )

    def compare_crds(self, old: Payload, new: Payload) -> None:
        self.record.crds = crds_of(old), crds_of(new)

    def report(
        self, waivers: Sequence[Waiver] = (), only: Collection[str] = RULES, *, strict: bool = False
    ) -> Report:
        """With `strict`, an operator with a ClusterOperator is judged as any other is."""
        session, record = self._session, self.record
        record.operators = tuple(
            Operator(name, frozenset(session.workloads_of(name)), name in session.plans and not strict)
            for name in session.operators()
        )
        report = check_record(record, waivers, only)
        mask = session.redactor.text
        masked = (
            replace(v, detail=mask(v.detail), evidence=tuple(map(mask, v.evidence))) for v in report.verdicts
        )
        return replace(report, verdicts=tuple(masked))
