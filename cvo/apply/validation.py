"""Sends a manifest, and decides what becomes of the fields that its schema lacks."""

from cvo.apply.unknown_fields import drop_unknown
from cvo.kube.client import Client
from cvo.kube.errors import ApiError
from cvo.kube.resources import Resource
from cvo.kube.transport import Reply
from cvo.objects import Json


class ValidatedRequest:
    def __init__(self, client: Client, resource: Resource, body: Json) -> None:
        self.client, self.resource, self.body = client, resource, body
        self.dropped: list[str] = []

    async def send(self) -> Reply:
        while True:
            try:
                return await self.client.apply(self.resource, self.body)
            except ApiError as error:
                if not (dropped := drop_unknown(self.body, str(error))):
                    raise
                self.dropped += dropped
