"""Turns the changes of a release's ClusterOperators into events."""

from collections.abc import Iterator
from contextlib import contextmanager

from cvo.engine import events
from cvo.engine.context import ClusterContext
from cvo.engine.preflight import CheckedRelease
from cvo.kube.by_name import key_of
from cvo.kube.resources import CLUSTER_OPERATORS
from cvo.objects import Json, mappings, versions_of
from cvo.state.own_operators import is_own_operator


@contextmanager
def reporting_changes(cluster: ClusterContext, release: CheckedRelease) -> Iterator[None]:
    """Emits each of the release's ClusterOperators as it is, and then each change."""
    operators, emit = cluster.informers.of(CLUSTER_OPERATORS), cluster.bus
    last: dict[str, object] = {}

    def changed(operator: Json | None) -> None:
        if operator and is_own_operator(operator, cluster.store.ref, release.plan, release.journal.inventory):
            name, gone = operator["metadata"]["name"], key_of(operator) not in operators.objects
            state = (dict(versions_of(operator)), mappings(operator, "status", "conditions"), gone)
            if last.get(name) != state:
                last[name] = state
                emit(events.OperatorChanged(name, *state))

    for operator in operators.objects.values():
        changed(operator)
    with operators.listening(changed):
        yield
