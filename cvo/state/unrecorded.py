"""Finds the objects that a rollout created as it was stopped or killed, before the journal had them."""

import asyncio
from contextlib import suppress
from dataclasses import replace

import msgspec

from cvo.kube.by_name import read_metadata
from cvo.kube.client import Client
from cvo.kube.discovery import Discovery
from cvo.kube.errors import KubeError
from cvo.objects import Identity, Json, Kind, mappings
from cvo.payload.task import Task
from cvo.plan.graph import Mode
from cvo.plan.model import Plan
from cvo.state.inventory import InventoryEntry
from cvo.state.journal_format import Journal
from cvo.state.timeline import EndRecord, PassRecord
from cvo.times import parse_timestamp


class Unrecorded:
    def __init__(self, client: Client, manager: str) -> None:
        self._client, self._manager = client, manager
        self._has_looked = False
        self._last_end: EndRecord | None = None
        self._found: dict[Identity, tuple[str, InventoryEntry]] = {}
        """Each with the UID that the journal had in its place."""

    async def added_to(self, journal: Journal) -> Journal:
        """It looks once for each rollout that has not completed. A later one with no end is our own."""
        last = _last_pass_or_end(journal)
        end = last if isinstance(last, EndRecord) else None
        is_new = end != self._last_end if end else not self._has_looked
        if is_new and _is_unfinished(journal, last):
            found = await _look(self._client, journal, self._manager)
            self._found = {identity: (_uid_in(journal, identity), entry) for identity, entry in found.items()}
        self._has_looked, self._last_end = True, end or self._last_end
        lacking = {key: entry for key, (uid, entry) in self._found.items() if _uid_in(journal, key) == uid}
        # Once the journal has had an entry, its absence means that the object has been pruned.
        self._found = {key: self._found[key] for key in lacking}
        return replace(journal, inventory={**journal.inventory, **lacking}) if lacking else journal


async def _look(client: Client, journal: Journal, manager: str) -> dict[Identity, InventoryEntry]:
    plan, found = journal.plan, dict[Identity, InventoryEntry]()
    if not plan or journal.unreadable:
        return found
    discovery, by_kind = Discovery(client), dict[Kind, list[Task]]()
    for identity, tasks in plan.applying.items():
        by_kind.setdefault(identity.type, []).append(tasks[-1])

    async def look(tasks: list[Task]) -> None:
        with suppress(KubeError):  # Such an object is only never deleted.
            if resource := await discovery.find(tasks[0].api_version, tasks[0].kind):
                keys = {resource.key(t.name, t.namespace or plan.namespace): t for t in tasks}
                for key, live in (await read_metadata(client, resource, set(keys))).items():
                    task = keys[key]
                    is_known = _uid_in(journal, task.identity) == live["metadata"]["uid"]
                    if not is_known and _was_created_by(live, manager):
                        found[task.identity] = _entry(plan, task, live, journal.inventory.get(task.identity))

    await asyncio.gather(*map(look, by_kind.values()))
    return found


def was_created_again(entry: InventoryEntry | None, live: Json, manager: str) -> bool:
    """By a repair of drift that was stopped before the journal had it. That leaves no unfinished rollout."""
    return entry is not None and entry.uid != live["metadata"]["uid"] and _was_created_by(live, manager)


def _was_created_by(live: Json, manager: str) -> bool:
    """That manager, and no other, wrote in the second in which the object was made."""
    created = parse_timestamp(live["metadata"]["creationTimestamp"])
    entries = (
        e for e in mappings(live, "metadata", "managedFields") if e.get("time") and not e.get("subresource")
    )
    return {e.get("manager") for e in entries if parse_timestamp(e["time"]) <= created} == {manager}


def _uid_in(journal: Journal, identity: Identity) -> str:
    return entry.uid if (entry := journal.inventory.get(identity)) else ""


def _last_pass_or_end(journal: Journal) -> EndRecord | PassRecord | None:
    """A resident operator at rest notes no end, so its passes do not count."""
    for record in reversed(journal.timeline.records):
        if isinstance(record, EndRecord) or (
            isinstance(record, PassRecord) and record.mode is not Mode.RECONCILE
        ):
            return record
    return None


def _is_unfinished(journal: Journal, last: EndRecord | PassRecord | None) -> bool:
    if last is None:
        return bool(journal.plan and journal.plan.mode is not Mode.RECONCILE)
    return isinstance(last, PassRecord) or last.ending != "completed"


def _entry(plan: Plan, task: Task, live: Json, noted: InventoryEntry | None) -> InventoryEntry:
    """`noted` may be of an earlier object of that name, or a Job's note from just before it was created."""
    blank = InventoryEntry(
        task.api_version, plan.image, "", "", "", False, False, False, hook=bool(task.hook)
    )
    return msgspec.structs.replace(
        noted or blank,
        uid=live["metadata"]["uid"],
        digest="",
        created=True,
        deleted=False,
        added_in=noted.added_in if noted and noted.uid and not noted.deleted else plan.visit,
        ran_in=plan.visit if task.runs else 0,
    )
