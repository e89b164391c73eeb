"""Reads the object that a manifest is about to be applied to."""

from collections.abc import Awaitable, Callable

from cvo.apply.errors import BusyError
from cvo.kube.client import Client
from cvo.kube.errors import ApiError
from cvo.kube.resources import Resource
from cvo.objects import Json, dig

_TRIES = 8


def place(obj: Json) -> tuple[str, str]:
    return obj["metadata"]["name"], obj["metadata"].get("namespace", "")


async def read(client: Client, resource: Resource, body: Json) -> Json | None:
    live = await client.get(resource, *place(body))
    if live:
        check_not_terminating(live)
    return live


async def despite_status(
    client: Client, resource: Resource, live: Json, write: Callable[[Json], Awaitable[Json]]
) -> Json:
    """Repeats a write that names a resourceVersion, with the latest object, while the spec stays the same.

    During a rollout a controller writes the status so often that to start again would lose each race.
    """
    for _ in range(_TRIES - 1):
        try:
            return await write(live)
        except ApiError as error:
            latest = await client.get(resource, *place(live)) if error.code == 409 else None
            if not latest or not _has_same_spec(latest, live):
                raise
            live = latest
    return await write(live)


def _has_same_spec(one: Json, other: Json) -> bool:
    keys = ("uid", "generation")
    return all(key in one["metadata"] and one["metadata"][key] == other["metadata"].get(key) for key in keys)


def check_not_terminating(live: Json) -> None:
    """An apply to an object that is being deleted succeeds, and is then lost."""
    if live["metadata"].get("deletionTimestamp"):
        finalizers = [*live["metadata"].get("finalizers", ()), *(dig(live, "spec", "finalizers") or ())]
        held = f", held by the finalizers {', '.join(map(str, finalizers))}" if finalizers else ""
        raise BusyError(f"it is being deleted{held}; it will be created again once it is gone")
