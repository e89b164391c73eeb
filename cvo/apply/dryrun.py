"""A client under which the code that applies an object runs as it is, and changes nothing."""

from typing import Any

from cvo.apply.field_sets import Steps
from cvo.apply.managed_fields import held_by
from cvo.apply.merge import merged, without_omitted
from cvo.apply.take_over import has_stale_owners
from cvo.kube.client import Client
from cvo.kube.errors import ApiError
from cvo.kube.resources import Resource
from cvo.kube.transport import Reply, Transport
from cvo.objects import Json, mappings


class DryRunClient(Client):
    """The server admits, defaults and validates each write, and stores none.

    It forgets each write, but an apply may build on a move of ownership, a repair or a deletion.
    This remembers those, works out their effect on the apply, and has the server judge the result.
    """

    dry_run = True

    def __init__(self, transport: Transport, manager: str) -> None:
        super().__init__(transport, manager=manager)
        self._read: dict[str, Json | None] = {}
        self._written: dict[str, Json | None] = {}

    def forget(self, resource: Resource, name: str, namespace: str) -> None:
        for remembered in (self._read, self._written):
            remembered.pop(resource.path(namespace, name), None)

    async def get(self, resource: Resource, name: str, namespace: str = "") -> Json | None:
        path = resource.path(namespace, name)
        if path in self._written:
            return self._written[path]
        if path not in self._read:
            self._read[path] = await super().get(resource, name, namespace)
        return self._read[path]

    async def patch(self, resource: Resource, obj: Json, changes: Json, subresource: str = "") -> Json:
        path = resource.path_of(obj)
        result = await super().patch(resource, obj, changes, subresource)
        if earlier := self._written.get(path):
            result = earlier | {"metadata": result["metadata"]}
        self._written[path] = result
        return result

    async def replace(self, resource: Resource, obj: Json, subresource: str = "") -> Json:
        if subresource:  # It may be that of an object which only a dry run has created.
            return obj
        result = self._written[resource.path_of(obj)] = await super().replace(resource, obj)
        return result

    async def delete(self, resource: Resource, obj: Json, **options: Any) -> None:
        await super().delete(resource, obj, **options)
        path = resource.path_of(obj)
        self._read.setdefault(path, obj)
        self._written[path] = None

    async def create(
        self, resource: Resource, obj: Json, *, dry_run: bool = False, strict: bool = False
    ) -> Reply:
        path = resource.path_of(obj)
        try:
            return await super().create(resource, obj, strict=strict)
        except ApiError as error:
            deleted = path in self._written and self._written[path] is None
            if not deleted or error.reason != "AlreadyExists":  # The name is checked after all else.
                raise
        # Laid over the old object, it keeps the defaults that the server would give it again.
        return Reply(201, merged(self._read[path] or {}, obj, self.manager), ())

    async def apply(self, resource: Resource, obj: Json) -> Reply:
        path = resource.path_of(obj)
        if path not in self._written:
            return await super().apply(resource, obj)
        if (live := self._written[path]) is None:
            return await self.create(resource, obj)
        if (stored := self._read.get(path)) and self._owned(stored) - self._owned(live):
            # The server would still remove the fields that cvo has just given up.
            return Reply(200, await super().replace(resource, merged(live, obj, self.manager)), ())
        try:
            reply = await super().apply(resource, obj)
        except ApiError as error:
            if error.code != 422 and not has_stale_owners(error):
                raise
            return Reply(200, await super().replace(resource, merged(live, obj, self.manager)), ())
        result = without_omitted(reply.body, obj, mappings(live, "metadata", "managedFields"), self.manager)
        if result == reply.body:
            return reply
        return Reply(reply.code, await super().replace(resource, result), reply.warnings)

    def _owned(self, obj: Json) -> set[Steps]:
        return held_by(obj, self.manager)
