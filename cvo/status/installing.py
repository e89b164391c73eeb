"""Decides which of a release's components are new to a cluster, as Helm's install is. Pure."""

from collections.abc import Callable, Collection

from cvo.payload.task import Task
from cvo.plan.model import Plan


def new_components(
    names: Collection[str], release_id: str, earlier: Plan | None, is_done: Callable[[Task], bool]
) -> frozenset[str]:
    """`is_done` says whether a task of the `earlier` Plan has been carried out."""
    if earlier is None:
        return frozenset(names)
    if earlier.release_id == release_id:  # A second run must render what the first one did.
        return frozenset(names).intersection(earlier.installing)
    unfinished = {task.component for task in earlier.applied if not is_done(task)}
    installed = {task.component for task in earlier.tasks} - unfinished.intersection(earlier.installing)
    return frozenset(names) - installed
