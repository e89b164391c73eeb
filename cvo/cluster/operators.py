"""Simulated operators: each ClusterOperator reports once its component's workloads have rolled out."""

import asyncio
import time

import orjson

from cvo.cluster.controller import Controller
from cvo.cluster.launch import Runs, mapped_containers
from cvo.kube.client import Client
from cvo.kube.resources import CLUSTER_OPERATORS, WORKLOAD_RESOURCES, Resource
from cvo.kube.watching import Key, Watch
from cvo.objects import Identity, Json, dig, holds, mappings, versions_of
from cvo.resources.rollouts import judge_rollout
from cvo.status.conditions import Conditions
from cvo.sync.writer import GATE
from cvo.times import now


class SimulatedOperators:
    """They learn their versions and workloads from the annotation that a pass leaves on reaching them."""

    def __init__(self, client: Client, group: asyncio.TaskGroup, delay: float, runs: Runs) -> None:
        self._client, self._delay, self._runs = client, delay, runs
        self._controller = Controller(group, self._reconcile)
        self._operators = Watch(client, CLUSTER_OPERATORS, patient=False)
        self._operators.listen(self._controller.changed)
        self._workloads = {r.kind.lower(): (r, Watch(client, r)) for r in WORKLOAD_RESOURCES.values()}
        self._owners: dict[str, set[Key]] = {}
        self._reached: dict[Key, tuple[str, float]] = {}
        group.create_task(self._operators.run())
        for _, watch in self._workloads.values():
            watch.listen(self._workload_changed)
            group.create_task(watch.run())

    def _workload_changed(self, workload: Json | None) -> None:
        for key in self._owners.get(Identity.of(workload).ref, ()) if workload else ():
            self._controller.poke(key)

    async def _reconcile(self, key: Key) -> None:
        operator = self._operators.objects.get(key)
        if not operator or not (text := dig(operator, "metadata", "annotations", GATE)):
            return
        gate = orjson.loads(text)
        if dict(versions_of(operator)) == gate["versions"] or await self._really_runs(gate["workloads"]):
            return
        if self._reached.get(key, ("",))[0] != text:
            self._reached[key] = text, time.monotonic()
        for ref in gate["workloads"]:
            self._owners.setdefault(ref, set()).add(key)
        time_left = self._reached[key][1] + self._delay - time.monotonic()
        if time_left > 0:
            asyncio.get_running_loop().call_later(time_left, self._controller.poke, key)
        done = time_left <= 0 and await self._rolled_out(gate["workloads"])
        if done or not holds(operator, "Progressing"):
            status = _status(operator, gate["versions"], done)
            await self._client.replace(CLUSTER_OPERATORS, operator | {"status": status}, "status")

    def _places(self, refs: list[str]) -> list[tuple[Resource, Watch, Key]]:
        parts = (ref.split("/") for ref in refs)
        return [(*self._workloads[kind], (namespace, name)) for kind, namespace, name in parts]

    async def _really_runs(self, refs: list[str]) -> bool:
        """An operator whose image --run maps speaks for itself."""
        for resource, _, (namespace, name) in self._places(refs) if self._runs else ():
            live = await self._client.get(resource, name, namespace)
            if mapped_containers(self._runs, dig(live, "spec", "template", "spec")):
                return True
        return False

    async def _rolled_out(self, refs: list[str]) -> bool:
        places = self._places(refs)
        if any(key in watch.objects and judge_rollout(watch.objects[key]) for _, watch, key in places):
            return False
        for resource, _, (namespace, name) in places:
            # The watch may not have shown the new revision yet.
            live = await self._client.get(resource, name, namespace)
            if live is None or judge_rollout(live):
                return False
        return True


def _status(operator: Json, versions: dict[str, str], done: bool) -> Json:
    version = versions.get("operator") or next(iter(versions.values()))
    conditions = Conditions(mappings(operator, "status", "conditions"), now())
    if done or "Available" not in conditions:
        conditions.set("Available", done, "Simulated", "Rolled out" if done else "Not rolled out yet")
    if done or "Degraded" not in conditions:
        conditions.set("Degraded", False, "Simulated", "No operator is really running")
    conditions.set(
        "Progressing", not done, "Simulated", f"At {version}" if done else f"Working towards {version}"
    )
    status: Json = (operator.get("status") or {}) | {"conditions": conditions.to_list()}
    if done:
        status["versions"] = [{"name": name, "version": text} for name, text in versions.items()]
    return status
