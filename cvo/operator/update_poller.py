"""Keeps the lists of updates in the status fresh, and asks for the newest if told to."""

import asyncio
import random
import time
from contextlib import suppress

from cvo.kube.errors import KubeError
from cvo.kube.resources import CLUSTER_VERSIONS
from cvo.objects import Json, dig, mappings
from cvo.operator.choice_rules import pending_request
from cvo.operator.context import OperatorContext
from cvo.operator.egress import read_egress
from cvo.payload.metadata import own_architecture
from cvo.state import rollbacks
from cvo.state.pauses import is_paused
from cvo.status import history
from cvo.status.conditions import Condition
from cvo.status.next_status import AvailableUpdates
from cvo.status.release_health import is_complete
from cvo.status.spec import Request, desired_update
from cvo.times import now
from cvo.updates import risks, service
from cvo.updates.graph import Offers, UpdatesError
from cvo.updates.promql import Answer
from cvo.updates.service import GraphQuery

_KEEP_SECONDS = 24 * 3600
"""How long the last answer is kept while the service fails."""
_ANSWER_SECONDS = 3600
_BETWEEN_QUERIES = 1.0
_NOTHING = Offers({}, [], [])


class UpdatePoller:
    def __init__(self, context: OperatorContext) -> None:
        self.retrieved_at = 0.0
        """When the service last answered, or the query changed."""
        self._context, self._settings = context, context.settings.updates
        self._interval = min(random.uniform(120, 240), context.settings.resync)
        self._changed = asyncio.Event()
        context.cluster.store.cluster_version.listen(self._changed.set)
        self._published: AvailableUpdates | None = None
        self._known: tuple[GraphQuery, Offers, Condition | None] | None = None
        self._answers: dict[str, Answer] = {}
        self._answered_at: dict[str, float] = {}

    async def run(self) -> None:
        last_query: GraphQuery | None = None
        accepted: set[str] = set()
        async with asyncio.TaskGroup() as group:
            polling: asyncio.Task[None] | None = None
            while True:
                self._changed.clear()
                if (graph_query := self._graph_query()) != last_query:
                    last_query, self.retrieved_at = graph_query, time.time()
                    if polling:
                        polling.cancel()
                    polling = group.create_task(self._poll(graph_query)) if graph_query else None
                if self._accepted() != accepted:
                    accepted = self._accepted()
                    self._publish()
                if self._settings.automatic and self._known and self._known[0] == graph_query:
                    await self._take_newest()
                await self._changed.wait()

    async def _poll(self, graph_query: GraphQuery) -> None:
        offers = _NOTHING
        while True:
            problem, due = None, time.monotonic() + self._interval
            try:
                service.url_of(graph_query)
                offers = await service.fetch_offers(
                    graph_query, await read_egress(self._context.cluster.client)
                )
                self.retrieved_at = time.time()
            except KubeError as error:
                problem = Condition("RemoteFailed", f"Unable to read the cluster's proxy settings: {error}")
                due = time.monotonic() + 5
            except UpdatesError as error:
                problem = Condition(error.reason, str(error))
                if (
                    error.reason not in service.TRANSIENT_REASONS
                    or time.time() - self.retrieved_at > _KEEP_SECONDS
                ):
                    offers = _NOTHING
            self._known = graph_query, offers, problem
            self._publish()
            await self._evaluate(offers, due)
            await asyncio.sleep(max(due - time.monotonic(), min(self._interval, 1)))

    async def _evaluate(self, offers: Offers, until: float) -> None:
        """One query a second, the stalest first. One that failed is tried again in the next round."""
        began = time.monotonic()
        for query in self._answers.keys() - set(risks.queries(offers, self._answers)):
            del self._answers[query], self._answered_at[query]

        def is_due(query: str) -> bool:
            life = _ANSWER_SECONDS if isinstance(self._answers.get(query), bool) else 0
            return query not in self._answers or self._answered_at[query] + life < began

        while due := list(filter(is_due, risks.queries(offers, self._answers))):
            query = min(due, key=lambda one: self._answered_at.get(one, float("-inf")))
            self._answers[query] = await self._settings.prometheus.evaluate(query)
            self._answered_at[query] = time.monotonic()
            self._publish()
            if time.monotonic() > until:
                return
            await asyncio.sleep(_BETWEEN_QUERIES if self._settings.prometheus.url else 0)

    def _publish(self) -> None:
        if self._known:
            graph_query, offers, problem = self._known
            before = (
                self._published.fields
                if self._published
                else self._context.cluster_version.get("status") or {}
            )
            fields = risks.status_fields(offers, self._answers, self._accepted(), before, now())
            self._published = AvailableUpdates(graph_query.version, fields, problem, offers.current)
            self._context.status.set_available_updates(self._published)
            self._changed.set()

    async def _take_newest(self) -> None:
        """Not in the midst of an update, or it would skip a step that the graph asks for."""
        live = self._context.cluster_version
        if is_paused(live):
            return
        # The status may still have an earlier process's list.
        offered = self._published.fields["availableUpdates"] if self._published else None
        abandoned = {each.get("version") for each in history.abandoned(mappings(live, "status", "history"))}
        offered = [each for each in offered or () if each["version"] not in abandoned]
        if not offered or not is_complete(live) or (rollbacks.requested(live) and pending_request(live)):
            return
        newest = offered[0]
        if newest["image"] not in (
            dig(live, "status", "desired", "image"),
            dig(live, "spec", "desiredUpdate", "image"),
        ):
            update = desired_update(Request(newest["version"], newest["image"]))
            seen = {"resourceVersion": live["metadata"]["resourceVersion"]}
            with suppress(KubeError):  # A conflict means that another change is on its way here.
                await self._context.cluster.client.patch(
                    CLUSTER_VERSIONS, live, {"metadata": seen, "spec": {"desiredUpdate": update}}
                )
                self._context.cluster.bus.record(
                    "AutoUpdate", f"Asking for {newest['version']}, the newest update"
                )

    def _graph_query(self) -> GraphQuery | None:
        live = self._context.cluster_version
        if not (version := dig(live, "status", "desired", "version")):
            return None
        is_multi = dig(live, "status", "desired", "architecture") == "Multi"
        to_multi = dig(live, "spec", "desiredUpdate", "architecture") == "Multi" and not is_multi
        spec: Json = live.get("spec") or {}
        upstream, channel, cluster_id = (
            str(spec.get(key) or "") for key in ("upstream", "channel", "clusterID")
        )
        architecture = "multi" if is_multi or to_multi else own_architecture()
        return GraphQuery(
            self._settings.service or upstream, channel, cluster_id, version, architecture, to_multi
        )

    def _accepted(self) -> set[str]:
        return {
            str(risk.get("name"))
            for risk in mappings(self._context.cluster_version, "spec", "desiredUpdate", "acceptRisks")
        }
