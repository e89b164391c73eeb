"""Reads a ClusterOperator's conditions and versions from an entry of the timeline."""

from cvo.objects import condition, explanation, versions_of
from cvo.testing.timeline import Entry

NORMAL = {"Available": "True", "Degraded": "False", "Progressing": "False"}


def status_of(state: Entry | None, name: str) -> str | None:
    """The status of one condition."""
    return condition(state.data if state else None, name).get("status")


def describe(state: Entry | None, name: str) -> str:
    found = condition(state.data if state else None, name)
    return f"{name}={found.get('status')} {explanation(found)}".strip() if found else f"no {name} condition"


def version(state: Entry | None) -> str | None:
    return dict(versions_of(state.data if state else None)).get("operator")


def is_at(state: Entry | None, expected: dict[str, str]) -> bool:
    return set(expected.items()) <= set(versions_of(state.data if state else None))


def is_healthy(state: Entry | None) -> bool:
    return status_of(state, "Available") == "True" and status_of(state, "Degraded") == "False"


def is_settled(state: Entry | None) -> bool:
    return is_healthy(state) and status_of(state, "Progressing") == "False"
