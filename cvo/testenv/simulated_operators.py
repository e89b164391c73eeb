"""Simulated operators: each ClusterOperator reports once its component's workloads have rolled out."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass

import orjson

from cvo.health.check_types import Observed
from cvo.health.checks_by_kind import judge
from cvo.kube.by_name import Key
from cvo.kube.client import Client
from cvo.kube.informer import Informer
from cvo.kube.resources import CLUSTER_OPERATORS, WORKLOAD_RESOURCES, Resource
from cvo.objects import Identity, Json, dig, holds, mappings, versions_of
from cvo.state.names import GATE_ANNOTATION
from cvo.status.conditions import Conditions
from cvo.testenv.container_command import Runs, mapped_containers
from cvo.testenv.reconcile_loop import reconcile_changes
from cvo.times import now


@dataclass(frozen=True, slots=True)
class Script:
    """How an operator behaves. Each text is the message of the bad condition that it asks for."""

    delay: float = 0
    stuck: bool = False
    """It stays at the version that it has."""
    unavailable: str | None = None
    degraded: str | None = None
    not_upgradeable: str | None = None


class SimulatedOperators:
    """They read their versions and workloads from the annotation that a rollout sets on reaching them."""

    def __init__(
        self, client: Client, group: asyncio.TaskGroup, script_of: Callable[[str], Script | None], runs: Runs
    ) -> None:
        self._client, self._script_of, self._runs = client, script_of, runs
        self._applied: dict[Key, Script] = {}
        self._operators = Informer(client, CLUSTER_OPERATORS, back_off=False)
        self._queue = reconcile_changes(group, self._operators, self._reconcile)
        self._workloads = {r.kind.lower(): (r, Informer(client, r)) for r in WORKLOAD_RESOURCES.values()}
        self._owners: dict[str, set[Key]] = {}
        self._reached: dict[Key, tuple[str, float]] = {}
        group.create_task(self._operators.run())
        for _, informer in self._workloads.values():
            informer.listen(self._workload_changed)
            group.create_task(informer.run())

    def _workload_changed(self, workload: Json | None) -> None:
        for key in self._owners.get(Identity.of(workload).ref, ()) if workload else ():
            self._queue.add(key)

    async def sync(self, name: str) -> None:
        """Returns once the operator's status shows its changed script."""
        self._queue.add(key := ("", name))
        while dig(self._operators.objects.get(key), "metadata", "annotations", GATE_ANNOTATION):
            if self._applied.get(key) == self._script_of(name):
                return
            await asyncio.sleep(0.01)

    async def _reconcile(self, key: Key) -> float | None:
        operator, script = self._operators.objects.get(key), self._script_of(key[1])
        if (
            not operator
            or not script
            or not (text := dig(operator, "metadata", "annotations", GATE_ANNOTATION))
        ):
            return None
        gate = orjson.loads(text)
        done = dict(versions_of(operator)) == gate["versions"]
        # Once done it stops writing, so that a condition set by hand stays.
        if (done and self._applied.get(key) == script) or await self._is_mapped(gate["workloads"]):
            return None
        if self._reached.get(key, ("",))[0] != text:
            self._reached[key] = text, time.monotonic()
        for ref in gate["workloads"]:
            self._owners.setdefault(ref, set()).add(key)
        time_left = self._reached[key][1] + script.delay - time.monotonic()
        done = done or (time_left <= 0 and not script.stuck and await self._rolled_out(gate["workloads"]))
        if done or not holds(operator, "Progressing") or self._applied.get(key) != script:
            status = _status(operator, gate["versions"], script, done)
            await self._client.replace(CLUSTER_OPERATORS, operator | {"status": status}, "status")
            self._applied[key] = script
        return time_left if time_left > 0 else None

    def _locate(self, refs: list[str]) -> list[tuple[Resource, Informer, Key]]:
        parts = (ref.split("/") for ref in refs)
        return [(*self._workloads[kind], (namespace, name)) for kind, namespace, name in parts]

    async def _is_mapped(self, refs: list[str]) -> bool:
        """An operator whose image --run maps reports its own status."""
        for resource, _, (namespace, name) in self._locate(refs) if self._runs else ():
            live = await self._client.get(resource, name, namespace)
            if mapped_containers(self._runs, dig(live, "spec", "template", "spec")):
                return True
        return False

    async def _rolled_out(self, refs: list[str]) -> bool:
        places = self._locate(refs)
        if any(
            key in informer.objects and judge(Observed(informer.objects[key])) for _, informer, key in places
        ):
            return False
        for resource, _, (namespace, name) in places:
            # The watch may not have shown the new revision yet.
            live = await self._client.get(resource, name, namespace)
            if live is None or judge(Observed(live)):
                return False
        return True


def _status(operator: Json, versions: dict[str, str], script: Script, done: bool) -> Json:
    version = versions.get("operator") or next(iter(versions.values()))
    down = script.unavailable or (None if done or versions_of(operator) else "Not rolled out yet")
    conditions = Conditions(mappings(operator, "status", "conditions"), now())
    for name, status, message in (
        ("Available", not down, down or "Rolled out"),
        ("Degraded", bool(script.degraded), script.degraded or "No operator is really running"),
        ("Progressing", not done, f"At {version}" if done else f"Working towards {version}"),
        ("Upgradeable", not script.not_upgradeable, script.not_upgradeable or "Nothing stands in the way"),
    ):
        conditions.set(name, status, "Simulated", message)
    result: Json = (operator.get("status") or {}) | {"conditions": conditions.to_list()}
    if done:
        result["versions"] = [{"name": name, "version": text} for name, text in versions.items()]
    return result
