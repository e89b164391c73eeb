"""Sends a manifest, and decides what becomes of the fields that its schema lacks."""

from cvo.apply.unknown_fields import drop_unknown
from cvo.kube.client import Client
from cvo.kube.errors import ApiError
from cvo.kube.resources import Resource
from cvo.kube.transport import Reply
from cvo.objects import Json

_NEVER_CURRENT = "1"
"""No object has this resourceVersion. The server checks it only against an object that exists."""


class ValidatedRequest:
    def __init__(self, client: Client, resource: Resource, body: Json) -> None:
        self.client, self.resource, self.body = client, resource, body
        self.dropped: list[str] = []

    async def send_if_absent(self) -> Reply:
        """Fails with a conflict if someone has just created the object, where an apply would take it."""
        if self.client.dry_run:
            return await self.send()
        try:
            return await self.send(_NEVER_CURRENT)
        except ApiError as error:
            if error.code == 409 or "resourceVersion" not in str(error):
                raise
        return await self.send()  # An aggregated API need not accept a version on a new object.

    async def send(self, version: str = "") -> Reply:
        while True:
            pinned = {"metadata": self.body["metadata"] | {"resourceVersion": version}} if version else {}
            try:
                return await self.client.apply(self.resource, self.body | pinned)
            except ApiError as error:
                if not (dropped := drop_unknown(self.body, str(error))):
                    raise
                self.dropped += dropped
