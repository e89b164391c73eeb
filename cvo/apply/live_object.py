"""Reads the object that a manifest is about to be applied to."""

from cvo.apply.errors import BusyError
from cvo.kube.client import Client
from cvo.kube.resources import Resource
from cvo.objects import Json, dig


def place(obj: Json) -> tuple[str, str]:
    return obj["metadata"]["name"], obj["metadata"].get("namespace", "")


async def read(client: Client, resource: Resource, body: Json) -> Json | None:
    live = await client.get(resource, *place(body))
    if live:
        check_not_terminating(live)
    return live


def check_not_terminating(live: Json) -> None:
    """An apply to an object that is being deleted succeeds, and is then lost."""
    if live["metadata"].get("deletionTimestamp"):
        finalizers = [*live["metadata"].get("finalizers", ()), *(dig(live, "spec", "finalizers") or ())]
        held = f", held by the finalizers {', '.join(map(str, finalizers))}" if finalizers else ""
        raise BusyError(f"it is being deleted{held}; it will be created again once it is gone")
