"""Writes the journal. Nothing that goes wrong here blocks a rollout."""

import asyncio
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from itertools import takewhile

import msgspec

from cvo.apply.origin import Origin
from cvo.apply.result import ApplyResult, LastApplied
from cvo.engine import events
from cvo.engine.context import ClusterContext
from cvo.engine.preflight import CheckedRelease
from cvo.engine.sinks.pods_at_version_drop import VersionRegressions
from cvo.kube.errors import KubeError
from cvo.kube.retry import backoff
from cvo.objects import JOB, Identity, Json
from cvo.payload.task import Task
from cvo.plan.graph import Mode
from cvo.plan.model import Plan
from cvo.state import inventory, rollbacks, timeline
from cvo.state import plan as stored_plan
from cvo.state.inventory import InventoryEntry
from cvo.state.journal_format import INVENTORY, PLAN, TIMELINE, Journal, TooLargeError
from cvo.state.timeline import OperatorRecord, PassRecord, Record
from cvo.times import now

MAX_ENTRIES = 6000

MAX_AT_REST = 500
"""So that months of repairs and operators' changes do not push the last update out of the timeline."""

_AFTER_A_REFUSAL = 30.0
_BETWEEN_WRITES = 0.8
_MAX_TEXT = 800
_TRIES = 3


class JournalWriter:
    def __init__(self, cluster: ClusterContext, release: CheckedRelease) -> None:
        journal, plan = release.journal, release.plan
        self._store, self._journal, self._plan = cluster.store, journal, plan
        self._progress, self._warn = cluster.bus.progress, cluster.bus.warn
        self._regressions = VersionRegressions(cluster.client, plan, self._add)
        self._inventory = dict(release.inventory)
        self._stored_inventory = journal.inventory
        self._entries = list(journal.timeline.entries)
        self._operators = {r.name: r for r in journal.timeline.records if isinstance(r, OperatorRecord)}
        self._opening: PassRecord | None = None
        """The first record of a reconcile. It is added only if the reconcile does something."""
        self._at_rest, self._refused = plan.mode is Mode.RECONCILE, False
        self._dirty: set[str] = set()
        self._reported: set[str] = set()
        self._wake = asyncio.Event()
        self._writing: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    @property
    def current(self) -> Journal:
        """As it was read, with the inventory as it is now."""
        return replace(self._journal, inventory=dict(self._inventory))

    def entry(self, identity: Identity) -> InventoryEntry | None:
        return self._inventory.get(identity)

    async def note_job(self, task: Task, *, succeeded: bool = False, may_expire: bool = False) -> bool:
        """Notes that this release runs the Job, or has run it. Returns whether that is stored."""
        plan, before = self._plan, self._inventory.get(task.identity)
        blank = InventoryEntry(task.api_version, plan.image, "", "", "", False, False, False)
        after = msgspec.structs.replace(
            before or blank,
            release_id=plan.run_id(task),
            hook=before.hook if before else bool(task.hook),
            deleted=False,
            succeeded=succeeded,
            may_expire=may_expire,
        )
        self._set_entry(task.identity, after)
        for tries in range(1, _TRIES + 1):
            await self._write(INVENTORY)
            if self._stored_inventory.get(task.identity) == after or INVENTORY in self._reported:
                break
            await asyncio.sleep(backoff(tries))
        return self._stored_inventory.get(task.identity) == after

    def note_untouched(self, versions: Mapping[Identity, str]) -> None:
        """So that the next release need not send a CRD again only because it has been established since."""
        for identity, version in versions.items():
            if entry := self.entry(identity):
                self._set_entry(identity, msgspec.structs.replace(entry, resource_version=version))

    def end_rollback(self) -> None:
        """For a resident operator that has pruned what one that was killed had left."""
        if self._plan.rollback and rollbacks.unpruned(self._journal.timeline) is None:
            self._add(timeline.EndRecord(now(), events.Result.COMPLETED.value))

    def __call__(self, event: events.Event) -> None:
        self._regressions(event)
        match event:
            case events.RolloutStarted():
                self._begin(event)
            case events.TaskNotVerified(task=task) | events.TaskVerified(task=task):
                why = event.why if isinstance(event, events.TaskNotVerified) else ""
                if entry := self.entry(task.identity):
                    self._set_entry(task.identity, msgspec.structs.replace(entry, not_verified=why))
            case events.TaskEvent(task=task):
                if isinstance(event, events.TaskApplied) and (event.last_applied or task.delete):
                    self._set_entry(task.identity, _entry_after(self.entry(task.identity), event, self._plan))
                if record := self._task_record(event):
                    self._add(record)
            case events.Pruned(result=result) if result is not events.PruneResult.KEPT:
                self._add(
                    timeline.PruneRecord(event.time, event.identity.ref, result.value, event.why[:_MAX_TEXT])
                )
                if result is not events.PruneResult.FAILED:
                    self._inventory.pop(event.identity, None)
                    self._touch(INVENTORY)
            case events.PutBack() if (entry := self.entry(event.identity)) and entry.uid == event.old_uid:
                self._set_entry(event.identity, msgspec.structs.replace(entry, uid=event.uid, digest=""))
            case events.OperatorChanged():
                self._operator_changed(event)
            case events.Ended(result=result) if not (self._opening and result is events.Result.COMPLETED):
                self._add(timeline.EndRecord(event.time, result.value, event.until))
                self._at_rest = result is events.Result.COMPLETED

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(self._regressions.run())
            while True:
                await self._wake.wait()
                self._wake.clear()
                await self.flush()
                await asyncio.sleep(_AFTER_A_REFUSAL if self._refused else _BETWEEN_WRITES)

    async def flush(self) -> None:
        self._refused = False
        await asyncio.gather(*map(self._write, list(self._dirty)))

    async def _write(self, part: str) -> None:
        async with self._writing[part]:  # An older copy must not overtake a newer one.
            if self._store.ref.journal(part) in self._journal.unreadable:
                self._reported.add(part)
            elif part in self._dirty:
                await self._write_now(part)

    async def _write_now(self, part: str) -> None:
        self._dirty.discard(part)
        try:
            while True:
                try:
                    sent = dict(self._inventory) if part == INVENTORY else None
                    await self._store.write_journal(part, self._contents(part))
                    self._stored_inventory = sent or self._stored_inventory
                    return
                except TooLargeError:
                    if not self._shrink(part):
                        raise
        except (KubeError, TooLargeError) as error:
            transient = isinstance(error, KubeError) and error.transient
            if isinstance(error, KubeError):
                self._refused |= self._at_rest and not transient
                self._touch(part)
            if not transient and part not in self._reported:
                self._reported.add(part)
                self._warn(f"going on without writing the journal's {self._store.ref.journal(part)}: {error}")
        except asyncio.CancelledError:
            self._dirty.add(part)
            raise

    def _contents(self, part: str) -> Json:
        if part == TIMELINE:
            return {"entries": self._entries}
        return stored_plan.to_json(self._plan) if part == PLAN else inventory.to_json(self._inventory)

    def _shrink(self, part: str) -> bool:
        """Forgets the oldest of what can be spared."""
        if part == TIMELINE and len(self._entries) > 1:
            del self._entries[: len(self._entries) // 4 + 1]
            return True
        dropped = (
            [key for key in self._inventory if key not in self._plan.task_of] if part == INVENTORY else []
        )
        for identity in dropped[: len(dropped) // 2 + 1]:
            del self._inventory[identity]
        return bool(dropped)

    def _begin(self, event: events.RolloutStarted) -> None:
        plan, earlier = self._plan, self._journal.plan
        if self._inventory != self._journal.inventory:
            self._touch(INVENTORY)
        if not (plan.mode is Mode.RECONCILE and earlier and plan.has_same_contents(earlier)):
            self._touch(PLAN)
        abandoned = plan.rollback.from_version if plan.rollback else ""
        record = PassRecord(
            event.time, plan.version, plan.image, plan.mode, plan.attempt, plan.graph.by_levels, abandoned
        )
        # `cvo rollback` continues a rollback for as long as the timeline lacks its end.
        if plan.mode is Mode.RECONCILE and (not plan.rollback or rollbacks.has_ended(self._journal.timeline)):
            self._opening = record
        else:
            self._add(record)

    def _set_entry(self, identity: Identity, entry: InventoryEntry) -> None:
        if entry != self._inventory.get(identity):
            self._inventory[identity] = entry
            self._touch(INVENTORY)

    def _task_record(self, event: events.TaskEvent) -> Record | None:
        task = event.task
        about = event.time, task.index, task.identity.ref
        match event:
            case events.Repaired():
                return timeline.RepairRecord(*about, event.outcome.value, by=list(event.managers))
            case events.DriftUnrepaired():
                return timeline.RepairRecord(*about, "held", message=event.blocker.message[:_MAX_TEXT])
            case events.TaskBlocked(blocker=blocker):
                message, detail, advice = (
                    t[:_MAX_TEXT] for t in (blocker.message, blocker.detail, blocker.advice)
                )
                since = self._progress.blocked[task].since
                return timeline.BlockedRecord(*about, blocker.reason, message, since, detail, advice)
            case events.TaskCleared():
                return timeline.ClearedRecord(*about)
            case events.TaskFinished():
                outcome = self._progress.outcomes.get(task, ApplyResult.UNCHANGED)
                if outcome is not ApplyResult.UNCHANGED or self._plan.mode is not Mode.RECONCILE:
                    return timeline.TaskRecord(*about, self._progress.started[task], outcome.value)
        return None

    def _operator_changed(self, event: events.OperatorChanged) -> None:
        def state(record: OperatorRecord) -> object:
            # At rest, a new message alone is not worth a write: some operators put the time in theirs.
            conditions = [c | {"message": ""} if self._at_rest else c for c in record.conditions]
            return record.versions, conditions, record.deleted

        conditions = [{key: str(text)[:_MAX_TEXT] for key, text in c.items()} for c in event.conditions]
        record = OperatorRecord(event.time, event.name, event.versions, conditions, event.deleted)
        if event.name not in self._operators or state(self._operators[event.name]) != state(record):
            self._operators[event.name] = record
            self._add(record)

    def _add(self, record: Record) -> None:
        self._entries += map(timeline.to_entry, [self._opening, record] if self._opening else [record])
        self._opening = None
        del self._entries[:-MAX_ENTRIES]
        since_end = takewhile(lambda entry: entry.get("type") != "end", reversed(self._entries))
        if self._at_rest and (count := sum(1 for _ in since_end)) > MAX_AT_REST:
            del self._entries[-count:-MAX_AT_REST]
        self._touch(TIMELINE)

    def _touch(self, part: str) -> None:
        self._dirty.add(part)
        self._wake.set()


def _entry_after(before: InventoryEntry | None, event: events.TaskApplied, plan: Plan) -> InventoryEntry:
    task, applied = event.task, event.last_applied
    release_id = plan.run_id(task) if task.delete or task.hook or task.type == JOB else ""
    is_current = before and (before.release, before.release_id) == (plan.image, release_id)
    if before and is_current and event.outcome is ApplyResult.UNCHANGED:
        # A status write moves the version too. Noting that would make every idle run write the journal.
        same = applied is None or (before.uid, before.digest) == (applied.uid, applied.digest)
        if same and before.deleted == task.delete and (before.taken_from or not event.taken_from):
            return before
    applied = applied or LastApplied("", "", "")
    created_now = event.outcome in (ApplyResult.CREATED, ApplyResult.RECREATED)
    was_created = event.created_earlier or bool(before and before.created and before.uid == applied.uid)
    known = before if before and before.uid and not before.deleted else None
    added_in = plan.visit if event.outcome is ApplyResult.CREATED else 0
    ran_before = before.ran_in if before else 0
    is_same = before is not None and before.uid == applied.uid
    origin = event.taken_from or Origin(before.taken_from if before and is_same else "")
    return InventoryEntry(
        task.api_version,
        plan.image,
        *applied,
        created_now or was_created,
        deleted=task.delete,
        succeeded=False,
        release_id=release_id,
        may_expire=bool(before and before.release_id == release_id and before.may_expire),
        not_verified=before.not_verified if before else "",
        hook=not any(each.stays for each in plan.applying.get(task.identity, ())) and bool(task.hook),
        taken_from=origin.tool,
        # Helm finds an object by its name, so its record also covers one that was created again.
        helm_release=origin.helm_release or (before.helm_release if before else ""),
        added_in=known.added_in if known else added_in,
        ran_in=plan.visit if task.runs and created_now else ran_before,
    )
