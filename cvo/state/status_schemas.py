"""What the schema of each custom kind says of its status."""

import asyncio
from enum import Enum, auto

from cvo.health.conventions import declares_health
from cvo.kube.client import Client
from cvo.kube.errors import ApiError
from cvo.kube.resources import CRDS, Resource
from cvo.objects import Json, dig, mappings
from cvo.payload.kinds import is_built_in
from cvo.payload.selected_payload import Payload
from cvo.payload.task import Task
from cvo.plan.model import Plan

_KEEPS_ANY_FIELD = "x-kubernetes-preserve-unknown-fields"


class StatusSchema(Enum):
    ABSENT = auto()
    """The server stores no status for this kind."""
    SILENT = auto()
    """It declares no conditions or phase, so there is no report to wait for."""
    OPEN = auto()
    """It has a status that may hold anything."""
    REPORTS = auto()

    def reports(self, task: Task) -> bool:
        """Whether to expect a report from that task's object."""
        if task.rule:
            return self is not StatusSchema.ABSENT
        return self is StatusSchema.REPORTS or (self is StatusSchema.OPEN and task.require_health)

    def has_health(self, task: Task) -> bool:
        """A rule may read any field."""
        return self is not StatusSchema.ABSENT or bool(task.rule)


class StatusSchemas:
    def __init__(self, client: Client, payload: Payload | None = None, plan: Plan | None = None) -> None:
        """With no payload and plan, each CRD is read from the cluster."""
        self._client, self._payload, self._plan = client, payload, plan
        self._known: dict[Resource, StatusSchema] = {}
        self._reading = asyncio.Lock()

    async def of(self, resource: Resource) -> StatusSchema:
        if resource not in self._known:
            async with self._reading:
                self._known[resource] = self._known.get(resource) or await self._read(resource)
        return self._known[resource]

    async def _read(self, resource: Resource) -> StatusSchema:
        if is_built_in(resource.type):
            return StatusSchema.REPORTS
        payload, plan = self._payload, self._plan
        if payload and plan and (task := plan.crds.get(resource.type)) and not task.create_only:
            return _of_crd(payload.body(plan.applying[task.identity][-1]), resource)
        try:
            crd = await self._client.get(CRDS, f"{resource.plural}.{resource.type.group}")
        except ApiError as error:
            if error.code != 403:
                raise
            return StatusSchema.REPORTS  # It may, and then silence must not pass for health.
        return _of_crd(crd, resource) if crd else StatusSchema.SILENT


def _of_crd(crd: Json, resource: Resource) -> StatusSchema:
    name = resource.api_version.rpartition("/")[2]
    version = next((each for each in mappings(crd, "spec", "versions") if each.get("name") == name), None)
    root = dig(version, "schema", "openAPIV3Schema")
    status = dig(root, "properties", "status")
    if root and status is None and not dig(root, _KEEPS_ANY_FIELD):
        return StatusSchema.ABSENT
    if declares_health(status):
        return StatusSchema.REPORTS
    is_open = (
        dig(version, "subresources", "status") is not None
        if status is None
        else dig(status, _KEEPS_ANY_FIELD)
    )
    return StatusSchema.OPEN if is_open and not dig(status, "properties") else StatusSchema.SILENT
