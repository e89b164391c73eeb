"""Chooses the release that a rollback goes to. Pure."""

from collections.abc import Sequence
from typing import NamedTuple

from cvo.errors import UsageError
from cvo.objects import Json
from cvo.payload.metadata import without_v
from cvo.plan.model import Rollback
from cvo.state.payloads.index import KEPT, IndexEntry
from cvo.status import history
from cvo.status.observed_state import ClusterState
from cvo.status.release_health import is_complete


class Destination(NamedTuple):
    stored: IndexEntry
    rollback: Rollback


def choose(
    state: ClusterState, stored: Sequence[IndexEntry], to: str | None, *, has_ended: bool = True
) -> Destination:
    """`has_ended` says that the last rollout has nothing left to prune. Raises UsageError."""
    head, plan = state.history[0], state.plan
    to = to and without_v(to)

    def is_wanted(entry: Json) -> bool:
        return to in (entry.get("version"), entry.get("image")) if to else history.is_completed(entry)

    names_head = bool(to) and is_wanted(head)
    is_unfinished = not (is_complete(state.effective) and has_ended)
    if history.is_rollback(head) and is_unfinished and (names_head or not to):
        return _continued(state, stored)
    # New contents under the same version and image add nothing to history.
    others = [each for each in _payloads_of(head, stored) if plan and each.release_id != plan.release_id]
    if (names_head or not to) and others and others[0].completed:
        return _to(others[0], head, completed=True)
    earlier = [entry for entry in state.history if not history.is_same_release(entry, head)]
    wanted = sorted(filter(is_wanted, earlier), key=history.is_completed, reverse=True)
    if wanted:
        return _to(_payload_of(wanted[0], stored), head, completed=history.is_completed(wanted[0]))
    if names_head and history.is_rollback(head):
        return _continued(state, stored)
    raise _nowhere(to, head, earlier, stored)


def _continued(state: ClusterState, stored: Sequence[IndexEntry]) -> Destination:
    head, begun = state.history[0], state.plan.rollback if state.plan else None
    for each in _payloads_of(head, stored):
        if begun and begun.digest == each.digest:
            return Destination(each, begun)
    # It was killed between writing the history and the journal.
    completed = any(history.is_completed(e) and history.is_same_release(e, head) for e in state.history)
    return _to(_payload_of(head, stored), state.history[:2][-1], completed=completed)


def _to(stored: IndexEntry, abandoned: Json, *, completed: bool) -> Destination:
    """The Jobs of a release that never completed may not have run."""
    version = abandoned.get("version") or ""
    return Destination(stored, Rollback(version, stored.digest, stored.visit, run_jobs=not completed))


def _payloads_of(entry: Json, stored: Sequence[IndexEntry]) -> list[IndexEntry]:
    """The best first."""
    own = (each for each in stored if history.describes(entry, each.version, each.image))
    return sorted(own, key=lambda each: not each.completed)


def _payload_of(entry: Json, stored: Sequence[IndexEntry]) -> IndexEntry:
    if own := _payloads_of(entry, stored):
        return own[0]
    why = (
        f"it keeps the last {KEPT}"
        if len(stored) >= KEPT
        else "an earlier cvo stored none, or it was deleted"
    )
    version = entry.get("version") or ""
    raise UsageError(f"the cluster has no stored payload of {version}: {why}", from_source(version))


def from_source(version: str) -> str:
    """The way back without a stored payload."""
    return (
        f"Go back from the folder or image of {version} instead, with the flags that it had: see "
        "what `cvo diff --payload PATH --prune` shows, then run `cvo apply --payload PATH --prune`, with "
        "--force if it refuses the downgrade. "
        "That is an update, so its Jobs may run again."
    )


def _nowhere(to: str | None, head: Json, earlier: list[Json], stored: Sequence[IndexEntry]) -> UsageError:
    def shown(entry: Json) -> str:
        same = [each for each in earlier if history.is_same_release(each, entry)]
        doubts = []
        if not any(map(history.is_completed, same)):
            doubts.append("never completed")
        if not _payloads_of(entry, stored):
            doubts.append("not stored")
        return str(entry.get("version")) + (f" ({', '.join(doubts)})" if doubts else "")

    listed = ", ".join(dict.fromkeys(map(shown, earlier)))
    advice = f"The others in the history, for --to: {listed}." if listed else "The history has no other."
    if not to:
        problem = f"no release other than {head.get('version')} has completed, so there is none to go back to"
        return UsageError(problem, f"{advice} To remove it, see `cvo uninstall --help`.")
    if to in (head.get("version"), head.get("image")):
        return UsageError(f"{to} is the cluster's release already", advice)
    return UsageError(f'"{to}" is not in the history', advice)
