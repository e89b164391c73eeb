"""Finds the objects that a killed rollout created in the last moment, before the journal had them."""

import asyncio
from contextlib import suppress

from msgspec.structs import replace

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


async def unrecorded(client: Client, journal: Journal, manager: str) -> dict[Identity, InventoryEntry]:
    """It asks nothing unless the last rollout has no end in the timeline."""
    plan, found = journal.plan, dict[Identity, InventoryEntry]()
    if not plan or journal.unreadable or not _has_no_end(journal):
        return found
    discovery, by_kind = Discovery(client), dict[Kind, list[Task]]()
    for identity, tasks in plan.applying.items():
        if not (entry := journal.inventory.get(identity)) or not entry.uid:
            by_kind.setdefault(identity.type, []).append(tasks[-1])

    async def look(tasks: list[Task]) -> None:
        with suppress(KubeError):  # Such an object is only never deleted.
            if resource := await discovery.find(tasks[0].api_version, tasks[0].kind):
                keys = {((t.namespace or plan.namespace) * resource.namespaced, t.name): t for t in tasks}
                for key, live in (await read_metadata(client, resource, set(keys))).items():
                    if (task := keys.get(key)) and was_created_by(live, manager):
                        found[task.identity] = _entry(plan, task, live, journal.inventory.get(task.identity))

    await asyncio.gather(*map(look, by_kind.values()))
    return found


def was_created_by(live: Json, manager: str) -> bool:
    """That manager, and no other, wrote in the second in which the object was made."""
    created = parse_timestamp(live["metadata"]["creationTimestamp"])
    entries = (
        e for e in mappings(live, "metadata", "managedFields") if e.get("time") and not e.get("subresource")
    )
    return {e.get("manager") for e in entries if parse_timestamp(e["time"]) <= created} == {manager}


def _has_no_end(journal: Journal) -> bool:
    """A resident operator at rest notes no end."""
    for record in reversed(journal.timeline.records):
        if isinstance(record, EndRecord) or (
            isinstance(record, PassRecord) and record.mode is not Mode.RECONCILE
        ):
            return isinstance(record, PassRecord)
    return bool(journal.plan and journal.plan.mode is not Mode.RECONCILE)


def _entry(plan: Plan, task: Task, live: Json, noted: InventoryEntry | None) -> InventoryEntry:
    """A Job may have a note already, from just before it was created."""
    blank = InventoryEntry(
        task.api_version, plan.image, "", "", "", False, False, False, hook=bool(task.hook)
    )
    return replace(
        noted or blank,
        uid=live["metadata"]["uid"],
        created=True,
        added_in=plan.visit,
        ran_in=plan.visit * task.runs,
    )
