"""Keeps the journal from the event stream. Nothing that goes wrong here holds up a rollout."""

import asyncio
from dataclasses import replace
from datetime import datetime
from itertools import takewhile

from cvo.apply.server_side import ApplyResult
from cvo.engine import events
from cvo.engine.progress import Progress
from cvo.engine.prune_candidates import handed_over
from cvo.engine.sinks.debounce import Debouncer
from cvo.engine.sinks.version_regression import VersionRegressions
from cvo.kube.client import Client
from cvo.kube.errors import KubeError
from cvo.objects import JOB, Json, mappings
from cvo.plan.graph import Mode
from cvo.state import inventory, plan
from cvo.state.journal import INVENTORY, PLAN, TIMELINE, Journal, TooLargeError, name_of, write_part
from cvo.times import now, timestamp

MAX_ENTRIES = 6000

MAX_AT_REST = 500
"""So that months of repairs and operators' changes do not push the last update out of the timeline."""

_AFTER_A_REFUSAL = 30.0
_MAX_TEXT = 800


class JournalWriter:
    def __init__(self, client: Client, journal: Journal, warn: events.Emit, *, waits_for_jobs: bool) -> None:
        self._client, self._journal, self._warn = client, journal, warn
        self._waits_for_jobs = waits_for_jobs
        self._progress = Progress()
        self._witness = VersionRegressions(
            client, lambda name, pods: self._add(now(), "pods", name=name, pods=pods)
        )
        self._plan: Json = {}
        self._release = ""
        self._inventory = dict(journal.inventory)
        self._timeline = list(journal.timeline)
        self._operators = {e.get("name"): e for e in self._timeline if e.get("type") == "operator"}
        self._opening: Json | None = None
        """A reconciling pass's first entry, held back until the pass does something."""
        self._at_rest = self._refused = False
        self._dirty: set[str] = set()
        self._wake, self._pace = asyncio.Event(), Debouncer()
        self._complained: set[str] = set()

    @property
    def journal(self) -> Journal:
        """As it was read, with the inventory as it is now."""
        return replace(self._journal, inventory=dict(self._inventory))

    def __call__(self, event: events.Event) -> None:
        self._progress(event)
        self._pace.note()
        self._witness(event)
        match event:
            case events.PassStarted():
                self._begin(event)
            case events.TaskEvent():
                self._task(event)
            case events.Pruned() if event.fate is not events.PruneResult.KEPT:
                said = {"message": event.why[:_MAX_TEXT]} if event.why else {}
                self._add(event.time, "prune", object=event.identity.ref, outcome=event.fate.value, **said)
                if event.fate is not events.PruneResult.FAILED:
                    self._inventory.pop(event.identity, None)
                    self._touch(INVENTORY)
            case events.OperatorChanged():
                conditions = [
                    {key: str(text)[:_MAX_TEXT] for key, text in c.items()} for c in event.conditions
                ]
                entry = {"versions": event.versions, "conditions": conditions, "deleted": event.deleted}
                before = self._operators.get(event.name, {})
                if _state(before, self._at_rest) != _state(entry, self._at_rest):
                    self._operators[event.name] = entry
                    self._add(event.time, "operator", name=event.name, **entry)
            case events.Ended() if self._plan and not (
                self._opening and event.ending is events.Result.COMPLETED
            ):
                self._add(event.time, "end", ending=event.ending.value)
                self._at_rest = event.ending is events.Result.COMPLETED

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(self._witness.run())
            while True:
                await self._wake.wait()
                self._wake.clear()
                await self.flush()
                await (asyncio.sleep(_AFTER_A_REFUSAL) if self._refused else self._pace.pause())

    async def flush(self) -> None:
        self._refused = False
        await asyncio.gather(*map(self._write, self._dirty - self._journal.unreadable.keys()))

    async def _write(self, part: str) -> None:
        self._dirty.discard(part)
        try:
            while True:
                try:
                    return await write_part(self._client, part, self._contents(part))
                except TooLargeError:
                    if not self._shrink(part):
                        raise
        except (KubeError, TooLargeError) as error:
            if isinstance(error, KubeError):
                self._refused |= self._at_rest and not error.transient
                self._touch(part)
            if part not in self._complained and not (isinstance(error, KubeError) and error.transient):
                self._complained.add(part)
                self._warn(events.Warned(f"going on without writing the journal's {name_of(part)}: {error}"))
        except asyncio.CancelledError:
            self._dirty.add(part)
            raise

    def _contents(self, part: str) -> Json:
        if part == TIMELINE:
            return {"entries": self._timeline}
        return self._plan if part == PLAN else inventory.to_json(self._inventory)

    def _shrink(self, part: str) -> bool:
        """Forgets the oldest of what can be spared."""
        if part == TIMELINE and len(self._timeline) > 1:
            del self._timeline[: len(self._timeline) // 4 + 1]
            return True
        named = {task.manifest.identity for task in self._progress.tasks}
        leftovers = [key for key in self._inventory if key not in named] if part == INVENTORY else []
        for identity in leftovers[: len(leftovers) // 2 + 1]:
            del self._inventory[identity]
        return bool(leftovers)

    def _begin(self, event: events.PassStarted) -> None:
        self._plan, self._release = plan.to_json(event), event.payload.release.image
        earlier, self._at_rest = self._journal.plan, event.mode is Mode.RECONCILE
        if (inherited := handed_over(self._inventory, earlier, event.payload)) != self._inventory:
            self._inventory = inherited
            self._touch(INVENTORY)
        if not (event.mode is Mode.RECONCILE and earlier and plan.same_contents(self._plan, earlier.stored)):
            self._touch(PLAN)
        entry = {key: self._plan[key] for key in ("version", "image", "mode", "attempt")}
        if event.mode is Mode.RECONCILE:
            self._opening = {"time": timestamp(event.time, "milliseconds"), "type": "pass"} | entry
        else:
            self._add(event.time, "pass", **entry)

    def _task(self, event: events.TaskEvent) -> None:
        task, identity = event.task, event.task.manifest.identity
        about = {"index": task.index, "object": identity.ref}
        before = after = self._inventory.get(identity)
        match event:
            case events.TaskApplied():
                after = inventory.updated(before, event, self._release)
                if isinstance(event, events.Repaired):
                    self._add(event.time, "repair", **about, outcome=event.outcome.value, by=event.managers)
            case events.DriftHeld(blocker=blocker):
                self._add(event.time, "repair", **about, outcome="held", message=blocker.message[:_MAX_TEXT])
            case events.TaskBlocked(blocker=blocker):
                said = {
                    key: getattr(blocker, key)[:_MAX_TEXT]
                    for key in ("reason", "message", "detail", "advice")
                }
                since = timestamp(self._progress.held[task].since, "milliseconds")
                self._add(event.time, "blocked", **about, **said, since=since)
            case events.TaskCleared():
                self._add(event.time, "cleared", **about)
            case events.TaskFinished():
                if before and identity.type == JOB and task.applies and self._waits_for_jobs:
                    after = replace(before, succeeded=True)
                outcome = self._progress.outcomes.get(task, ApplyResult.UNCHANGED)
                if outcome is not ApplyResult.UNCHANGED or self._plan["mode"] != Mode.RECONCILE.value:
                    started = timestamp(self._progress.started[task], "milliseconds")
                    self._add(event.time, "task", **about, started=started, outcome=outcome.value)
        if after and after != before:
            self._inventory[identity] = after
            self._touch(INVENTORY)

    def _add(self, time: datetime, kind: str, **fields: object) -> None:
        if self._opening:
            self._timeline.append(self._opening)
            self._opening = None
        self._timeline.append({"time": timestamp(time, "milliseconds"), "type": kind, **fields})
        del self._timeline[:-MAX_ENTRIES]
        since_end = takewhile(lambda entry: entry.get("type") != "end", reversed(self._timeline))
        if self._at_rest and (count := sum(1 for _ in since_end)) > MAX_AT_REST:
            del self._timeline[-count:-MAX_AT_REST]
        self._touch(TIMELINE)

    def _touch(self, part: str) -> None:
        self._dirty.add(part)
        self._wake.set()


def _state(entry: Json, at_rest: bool) -> list[object]:
    """At rest, a new message alone is not worth a write: some operators put the time in theirs."""
    conditions = [c | {"message": ""} if at_rest else c for c in mappings(entry, "conditions")]
    return [entry.get("versions"), conditions, entry.get("deleted")]
