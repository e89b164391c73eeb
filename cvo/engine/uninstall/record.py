"""Keeps the ClusterVersion and the journal true while an uninstall goes on."""

from collections.abc import Collection, Iterable
from functools import partial

from msgspec.structs import replace

from cvo.engine.context import ClusterContext
from cvo.engine.events import PruneResult
from cvo.engine.sinks.journal import MAX_ENTRIES
from cvo.kube.resources import CLUSTER_VERSIONS
from cvo.kube.retry import retry_transient
from cvo.objects import JOB, Identity, Json, mappings
from cvo.payload.task import Task
from cvo.state import inventory, timeline
from cvo.state import plan as stored_plan
from cvo.state.inventory import InventoryEntry
from cvo.state.journal_format import INVENTORY, PLAN, TIMELINE, Journal, TooLargeError
from cvo.state.names import UNINSTALLING_ANNOTATION
from cvo.state.release_notes import uninstall_began
from cvo.status import history
from cvo.status.conditions import Conditions
from cvo.times import now, timestamp

REASON = "Uninstalling"
_SECONDS = 30


class UninstallRecord:
    def __init__(self, cluster: ClusterContext, journal: Journal) -> None:
        self.inventory = dict(journal.inventory)
        self._cluster, self._plan = cluster, journal.plan
        self._entries = list(journal.timeline.entries)
        self._stored = journal.plan, journal.inventory, journal.timeline.entries[-1:]

    async def begin(self) -> str:
        """Returns when the uninstall began, in this try or an earlier one."""
        await retry_transient(self._mark, seconds=_SECONDS)
        return uninstall_began(self._cluster.store.cluster_version.live)

    def adopt(self, live: Json) -> None:
        """A StatefulSet's claim, which nothing would lead to once the StatefulSet has gone."""
        image, uid = self._plan.image if self._plan else "", live["metadata"]["uid"]
        entry = InventoryEntry(live["apiVersion"], image, uid, "", "", True, deleted=False, succeeded=False)
        self.inventory[Identity.of(live)] = entry

    def expect_hook(self, task: Task, live: Json | None) -> None:
        """Before a hook is applied. An entry with no UID says that what is found later is cvo's."""
        image, entry = self._plan.image if self._plan else "", self.inventory.get(task.identity)
        if live is None:
            blank = InventoryEntry(task.api_version, image, "", "", "", True, deleted=False, succeeded=False)
            self.inventory[task.identity] = replace(
                entry or blank, uid="", digest="", created=True, hook=True
            )
        elif entry and entry.created and not entry.uid:
            self.inventory[task.identity] = replace(entry, uid=live["metadata"]["uid"])

    def forget_runs(self, components: Collection[str], delete_hooks: str) -> None:
        """Before anything of these goes: an `apply` must then install them anew, with their Jobs and hooks.

        `delete_hooks` begins the IDs of the runs that are this uninstall's own.
        """
        if not (plan := self._plan):
            return
        for manifest in (*plan.tasks, *plan.excluded):
            entry = self.inventory.get(manifest.identity) if manifest.component in components else None
            if (
                entry
                and (entry.hook or manifest.type == JOB)
                and not entry.release_id.startswith(delete_hooks)
            ):
                self.inventory[manifest.identity] = replace(entry, release_id="-", succeeded=False)
        if plan.component_namespaces.keys() & components:
            rest = {name: each for name, each in plan.component_namespaces.items() if name not in components}
            self._plan = replace(plan, component_namespaces=rest)

    def note(self, identity: Identity, result: PruneResult, why: str = "") -> None:
        message = f"uninstall: {why}"[:800] if why else "uninstall"
        self._entries.append(
            timeline.to_entry(timeline.PruneRecord(now(), identity.ref, result.value, message))
        )

    def drop(self, keys: Iterable[Identity | None], delete_hooks: str) -> None:
        """The entry of a delete hook stays, since it says that the hook has run."""
        for key in keys:
            if key and (entry := self.inventory.get(key)) and not entry.release_id.startswith(delete_hooks):
                del self.inventory[key]

    async def flush(self) -> None:
        plan, objects, last = self._stored
        if self._plan and self._plan is not plan:
            await self._write(PLAN, stored_plan.to_json(self._plan))
        if self.inventory != objects:
            await self._write(INVENTORY, inventory.to_json(self.inventory))
        del self._entries[:-MAX_ENTRIES]
        while self._entries[-1:] != last:
            try:
                await self._write(TIMELINE, {"entries": self._entries})
                break
            except TooLargeError:
                del self._entries[: len(self._entries) // 4]
        self._stored = self._plan, dict(self.inventory), self._entries[-1:]

    async def _write(self, part: str, value: Json) -> None:
        await retry_transient(partial(self._cluster.store.write_journal, part, value), seconds=_SECONDS)

    async def _mark(self) -> None:
        cache, ref = self._cluster.store.cluster_version, self._cluster.store.ref
        await cache.refresh()
        if not uninstall_began(cache.live):
            mark = {"metadata": {"annotations": {UNINSTALLING_ANNOTATION: timestamp(now(), "milliseconds")}}}
            cache.observe(await self._cluster.client.patch(CLUSTER_VERSIONS, cache.live, mark))
        if status := cache.live.get("status"):
            await cache.write_status(_uninstalling(status, ref.command("uninstall")))


def _uninstalling(status: Json, command: str) -> Json:
    """A release that is partly gone is not complete. Its next rollout goes on with the new entry."""
    entries, conditions = mappings(status, "history"), Conditions(mappings(status, "conditions"), now())
    if entries and history.is_completed(entries[0]):
        head = {key: entries[0].get(key) for key in ("version", "image", "verified")}
        entries = [
            head | {"state": "Partial", "startedTime": timestamp(now()), "completionTime": None},
            *entries,
        ]
    message = f"An uninstall has begun. If it has stopped, `{command}` finishes it."
    conditions.set("Available", False, REASON, message)
    conditions.set("Progressing", True, REASON, message)
    return status | {"history": history.prune(entries), "conditions": conditions.to_list()}
