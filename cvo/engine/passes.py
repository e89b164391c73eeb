"""One pass over a payload, as `cvo apply` and the resident operator both make it."""

from dataclasses import dataclass

from cvo.apply import placeholders
from cvo.engine import events
from cvo.engine.scheduler import Hooks, run_graph
from cvo.engine.tasks import TaskRunner
from cvo.kube.client import Client
from cvo.kube.discovery import Discovery
from cvo.kube.informer import InformerFactory
from cvo.kube.resources import CRDS, NAMESPACES
from cvo.kube.retry import retry_transient
from cvo.objects import Identity
from cvo.payload.selection import Payload
from cvo.plan.graph import Mode
from cvo.state.inventory import Inventory

WORKERS = {Mode.INSTALL: 32, Mode.UPDATE: 16, Mode.RECONCILE: 2}


@dataclass(frozen=True, slots=True)
class Options:
    timeout: float | None = 1800
    force: bool = False
    stand_ins: bool = False
    workers: int | None = None
    install_by_levels: bool = False
    wait_workloads: bool = True
    pauses: Hooks | None = None
    prune: bool = False


async def create_stand_ins(
    client: Client, discovery: Discovery, watches: InformerFactory, payload: Payload, emit: events.Emit
) -> None:
    async def create() -> None:
        crds = watches.of(CRDS)
        await crds.settled()
        for body in await placeholders.needed(client, discovery, payload, list(crds.objects.values())):
            await client.apply(NAMESPACES if body["kind"] == "Namespace" else CRDS, body)
            emit(events.StoodIn(f"Created a stand-in for {Identity.of(body)}", Identity.of(body)))

    await retry_transient(create)


async def run_pass(
    client: Client,
    discovery: Discovery,
    watches: InformerFactory,
    begun: events.PassStarted,
    inventory: Inventory,
    options: Options,
    emit: events.Emit,
    *,
    tireless: bool = False,
) -> bool:
    """Whether every task succeeded. In a `tireless` pass a task that has failed keeps trying."""
    steps = TaskRunner(
        client,
        discovery,
        watches,
        begun,
        inventory,
        emit,
        wait_workloads=options.wait_workloads,
        tireless=tireless,
    )
    return await run_graph(begun.graph, steps, options.workers or WORKERS[begun.mode], pauses=options.pauses)
