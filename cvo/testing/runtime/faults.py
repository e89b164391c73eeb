"""The faults that a test can inject. Each marks the timeline, so that the rules can check what follows."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager

from cvo.errors import UsageError
from cvo.health.pods import pod_problem
from cvo.kube.by_name import key_of
from cvo.kube.discovery import Discovery
from cvo.kube.lease import holder_of
from cvo.kube.resources import CLUSTER_OPERATORS, LEASES, PODS, Resource
from cvo.kube.retry import retry_transient
from cvo.objects import Identity, Json, condition, dig, mappings
from cvo.testing.contract.operator_history import operands_by_operator
from cvo.testing.errors import NoNewPodError
from cvo.testing.runtime.operator_pods import EXPIRED_LEASE, name_of, pods_of
from cvo.testing.runtime.polling import poll
from cvo.testing.runtime.retry_policy import default_seconds
from cvo.testing.runtime.session import Session
from cvo.times import now, timestamp

Reached = Callable[[], bool]
"""Whether a hold has taken effect."""

PLANTED_MESSAGE = "Left by an earlier version."
_RESTART_SECONDS = 180


async def _mark(session: Session, operator: str, fault: str, **data: object) -> None:
    if operator:
        session.workloads_of(operator)
    await session.observer.catch_up()
    session.observer.mark("fault", operator, fault=fault, **data)


def operands_of(session: Session, operator: str) -> set[str]:
    return operands_by_operator(session.observer.timeline()).get(operator, set())


async def _own_pods(session: Session, operator: str) -> list[Json]:
    await session.observer.catch_up()
    if not (pods := pods_of(session, session.workloads_of(operator))):
        raise UsageError(f'the operator "{operator}" has no pod')
    return pods


@asynccontextmanager
async def hold_level(session: Session, name: str) -> AsyncIterator[Reached]:
    with session.level_holds.holding(name), session.context.holding(f"level/{name}"):
        yield lambda: session.level_holds.waiting_at == name


@asynccontextmanager
async def hold_rollout(session: Session, workload: str | None) -> AsyncIterator[Reached]:
    reached = False

    def holds(pod: Json) -> bool:
        nonlocal reached
        owner = session.observer.workload_of(pod)
        chosen = owner == workload if workload else owner not in session.shipped
        reached |= chosen
        return chosen

    async with session.pod_holds.holding(holds):
        with session.context.holding(workload or "operands"):
            yield lambda: reached


@asynccontextmanager
async def slow_rollouts(session: Session) -> AsyncIterator[None]:
    """Holds the first new pod of each operand, so that no rollout is too quick to be checked."""
    first_seen: dict[str, float] = {}

    def holds(pod: Json) -> bool:
        owner = session.observer.workload_of(pod)
        since = first_seen.setdefault(owner, time.monotonic())
        return owner not in session.shipped and time.monotonic() - since < session.thresholds.hold

    async with session.pod_holds.holding(holds):
        yield


@asynccontextmanager
async def keep_old_pod(session: Session, operator: str) -> AsyncIterator[Reached]:
    """The pod is orphaned from its workload, which then replaces it and never stops it."""
    old, client = (await _own_pods(session, operator))[0], session.client
    owner = session.observer.workload_of(old)
    if not owner.startswith("deployment/"):
        raise UsageError(f"only a Deployment's pod can be kept alive, and {operator} runs as {owner}")
    revision = old["metadata"]["labels"]["pod-template-hash"]

    def overlaps() -> bool:
        pods = (entry.data for entry in session.observer.latest("pod"))
        return any(
            pod["workload"] == owner and pod["revision"] != revision and pod["running"] for pod in pods
        )

    orphan = {"metadata": {"ownerReferences": None, "labels": {"pod-template-hash": None}}}
    await retry_transient(lambda: client.patch(PODS, old, orphan))
    session.observer.mark("held", f"pod/{name_of(old)}")
    try:
        with session.context.holding(f"pod/{name_of(old)}"):
            yield overlaps
    finally:
        await retry_transient(lambda: client.delete(PODS, old), seconds=_RESTART_SECONDS)


async def plant_condition(
    session: Session,
    operator: str,
    name: str,
    status: str = "True",
    message: str = PLANTED_MESSAGE,
    on: Json | None = None,
) -> None:
    target = on or CLUSTER_OPERATORS.new(operator)
    identity, client = Identity.of(target), session.client
    resource = await Discovery(client).resolve(target["apiVersion"], identity.kind)
    details = {"reason": "Planted", "message": message, "lastTransitionTime": timestamp(now())}

    def plant(before: Json) -> Json:
        others = [found for found in mappings(before, "conditions") if found.get("type") != name]
        return before | {"conditions": [*others, {"type": name, "status": status} | details]}

    async def current_status() -> str | None:
        return condition(await client.get(resource, identity.name, identity.namespace), name).get("status")

    async def wait_until_cleared() -> None:
        while await retry_transient(current_status) == status:
            await asyncio.sleep(0.05)
        await session.observer.catch_up()
        session.observer.mark("cleared", operator, condition=name)

    await _mark(session, operator, "plant-condition", condition=name)
    await _edit_status(session, resource, identity, plant)
    session.group.create_task(wait_until_cleared())


async def edit_related_objects(session: Session, operator: str) -> None:
    session.plan_of(operator)
    await _mark(session, operator, "edit-related-objects")
    wrong = {"relatedObjects": [{"group": "", "resource": "namespaces", "name": "edited-by-a-test"}]}
    await _edit_status(
        session, CLUSTER_OPERATORS, Identity.of(CLUSTER_OPERATORS.new(operator)), lambda was: was | wrong
    )


async def _edit_status(
    session: Session, resource: Resource, identity: Identity, edit: Callable[[Json], Json]
) -> None:
    async def write() -> Json:
        live = await session.client.get(resource, identity.name, identity.namespace)
        if live is None:
            raise UsageError(f"there is no {identity}")
        edited = live | {"status": edit(live.get("status") or {})}
        return await session.client.replace(resource, edited, "status" if resource.has_status else "")

    session.observer.mark_planted(await retry_transient(write))


async def delete_cluster_operator(session: Session, operator: str) -> None:
    session.plan_of(operator)
    await _mark(session, operator, "delete-cluster-operator")
    if live := await retry_transient(lambda: session.client.get(CLUSTER_OPERATORS, operator)):
        await retry_transient(lambda: session.client.delete(CLUSTER_OPERATORS, live))


async def kill_operator(session: Session, operator: str, *, mark: bool = True) -> None:
    """Returns once another pod runs, or is held by the test. Otherwise raises NoNewPodError."""
    pods, client = await _own_pods(session, operator), session.client
    if mark:
        await _mark(session, operator, "kill-operator")
    namespace, names = key_of(pods[0])[0], [key_of(pod)[1] for pod in pods]
    others = [
        name for (space, name) in session.observer.pods.objects if space == namespace and name not in names
    ]
    leases = [lease for lease in await client.list(LEASES, namespace) if holder_of(lease)]
    # A Go operator that runs as a local process names its Lease's holder after this machine, not its pod.
    own = [lease for lease in leases if any(name in holder_of(lease) for name in names)]
    if not own and namespace != "kube-system":  # The control plane's Leases name no pod either.
        own = [lease for lease in leases if not any(name in holder_of(lease) for name in others)]
    for pod in pods:
        await client.delete(PODS, pod, gracePeriodSeconds=0)
    for lease in own:
        await client.patch(LEASES, lease, {"spec": EXPIRED_LEASE})

    def new_pods() -> list[Json]:
        current = pods_of(session, session.workloads_of(operator))
        return [pod for pod in current if key_of(pod)[1] not in names]

    def is_replacement(pod: Json) -> bool:
        return dig(pod, "status", "phase") == "Running" or session.pod_holds.is_held(pod)

    seconds = default_seconds(session.thresholds)
    if not await poll(lambda: any(map(is_replacement, new_pods())), seconds):
        if pending := new_pods():
            problem = pod_problem(pending)
            why = problem.text if problem else f"the pod {name_of(pending[0])} has not started"
        else:
            why = f"none was created. The Events of the namespace {namespace} may say why"
        raise NoNewPodError(
            f'{seconds:g}s after the operator "{operator}" was killed, no new pod runs: {why}'
        )


async def replace_operand_pod(session: Session, operator: str) -> None:
    await session.observer.catch_up()
    if not (pods := pods_of(session, operands_of(session, operator))):
        raise UsageError(f'the operator "{operator}" has no operand pod')
    await _mark(session, operator, "replace-operand-pod")
    await retry_transient(lambda: session.client.delete(PODS, pods[0]))


async def restart_api_server(session: Session) -> None:
    """Returns once it is ready again."""
    with session.context.holding("api-server"):
        await session.observer.catch_up()
        await asyncio.to_thread(session.provider.restart_api_server)
        async with asyncio.timeout(_RESTART_SECONDS):
            for state in (True, False):
                while await session.client.transport.is_ready() == state:
                    await asyncio.sleep(0.02)
    # Only now, so that the time in which nothing could be seen does not count as watching.
    await _mark(session, "", "restart-api-server")


async def reconfigure(session: Session, operator: str, objects: Sequence[Json]) -> None:
    await _mark(session, operator, "reconfigure")
    await session.fixtures.apply(objects)


async def idle(session: Session) -> None:
    """Makes each operator reconcile with nothing changed, and watches."""
    await _mark(session, "", "idle")
    touch = {"metadata": {"annotations": {"cvo/nudged": timestamp(now(), "milliseconds")}}}
    for operator in list(session.observer.operators.objects.values()):
        await session.client.patch(CLUSTER_OPERATORS, operator, touch)
    await asyncio.sleep(session.thresholds.hold)
