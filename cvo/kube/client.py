"""The verbs of the Kubernetes API."""

import asyncio
import threading
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any

from cvo.concurrency import run_until
from cvo.errors import CvoError, UsageError
from cvo.kube.connection_config import ConnectionOptions, Credentials, load_credentials
from cvo.kube.errors import ApiError, KubeError
from cvo.kube.kubeconfig import NO_CLUSTER_ADVICE
from cvo.kube.resources import CRDS, Resource
from cvo.kube.retry import retry_transient
from cvo.kube.transport import JSON, Reply, Transport, WriteGuard
from cvo.objects import Json

FIELD_MANAGER = "cvo"
METADATA, METADATA_LIST = (
    f"{JSON};as=PartialObjectMetadata{s};g=meta.k8s.io;v=v1,{JSON}" for s in ("", "List")
)
"""What to accept, to be sent objects' metadata alone."""

# Parsed, a page takes several times its size, and most of it may be others' objects.
_PAGE = "100"
# One CRD can run to a megabyte.
_CRD_PAGE = "20"
_CONNECT_SECONDS = 15


class Client:
    dry_run = False

    def __init__(
        self,
        transport: Transport,
        guard: WriteGuard | None = None,
        manager: str = FIELD_MANAGER,
    ) -> None:
        self.manager = manager
        self.transport = transport
        self.kinds_at_once = asyncio.Semaphore(8)
        """For reads of a whole release. Each request under way needs a connection, and its buffers."""
        self._guard = guard

    async def get(self, resource: Resource, name: str, namespace: str = "") -> Json | None:
        """None where the object, or its whole kind, does not exist."""
        return await self._get(resource.path(namespace, name), JSON)

    async def get_metadata(self, resource: Resource, name: str, namespace: str = "") -> Json | None:
        return await self._get(resource.path(namespace, name), METADATA)

    async def page(self, resource: Resource, namespace: str, params: Mapping[str, str], accept: str) -> Json:
        path = resource.path(namespace)
        page = (await self.transport.request("GET", path, params, None, {"Accept": accept})).body
        return page | {"items": page.get("items") or []}  # An empty list may be null, or left out.

    async def pages(
        self,
        resource: Resource,
        namespace: str = "",
        selectors: Mapping[str, str] | None = None,
        accept: str = JSON,
    ) -> AsyncGenerator[Json]:
        params = {**(selectors or {}), "limit": _CRD_PAGE if resource == CRDS else _PAGE}
        while True:
            yield (page := await self.page(resource, namespace, params, accept))
            if not page["metadata"].get("continue"):
                return
            params["continue"] = page["metadata"]["continue"]

    async def list(
        self, resource: Resource, namespace: str = "", selectors: Mapping[str, str] | None = None
    ) -> list[Json]:
        return [item async for page in self.pages(resource, namespace, selectors) for item in page["items"]]

    async def apply(self, resource: Resource, obj: Json) -> Reply:
        """Server-side apply. cvo takes any field that the object names from whoever owns it."""
        path = resource.path_of(obj)
        # An apply refuses unknown fields in any case. Validation would only parse the body a second time,
        # for repeated keys, which a dict cannot have.
        params = {"force": "true", "fieldValidation": "Ignore"}
        return await self._write("PATCH", path, obj, "application/apply-patch+yaml", **params)

    async def create(
        self, resource: Resource, obj: Json, *, dry_run: bool = False, strict: bool = False
    ) -> Reply:
        """With `strict`, an unknown field is refused. Otherwise it is pruned with a warning."""
        params = ({"dryRun": "All"} if dry_run else {}) | ({"fieldValidation": "Strict"} if strict else {})
        path = resource.path(obj["metadata"].get("namespace", ""))
        return await self._write("POST", path, obj, "application/json", **params)

    async def post(self, resource: Resource, obj: Json, subresource: str, body: Json, **params: str) -> Json:
        path = resource.path_of(obj, subresource)
        return (await self._write("POST", path, body, "application/json", **params)).body

    async def replace(self, resource: Resource, obj: Json, subresource: str = "") -> Json:
        """Fails with a conflict if the object has changed since it was read."""
        return (await self._write("PUT", resource.path_of(obj, subresource), obj, "application/json")).body

    async def try_replace(self, resource: Resource, obj: Json) -> None:
        """Raises what `replace` would, and stores nothing."""
        await self._write("PUT", resource.path_of(obj), obj, "application/json", dryRun="All")

    async def patch(self, resource: Resource, obj: Json, changes: Json, subresource: str = "") -> Json:
        path = resource.path_of(obj, subresource)
        return (await self._write("PATCH", path, changes, "application/merge-patch+json")).body

    async def delete(self, resource: Resource, obj: Json, **options: Any) -> None:
        """Deletes this very object, never a later one of the same name."""
        options = {
            "propagationPolicy": "Background",
            "preconditions": {"uid": obj["metadata"]["uid"]},
        } | options
        params = {}
        if self.dry_run:  # The server reads the body, but an audit log may show no more than the URL.
            options["dryRun"], params["dryRun"] = ["All"], "All"
        try:
            await self.transport.request("DELETE", resource.path_of(obj), params, options, None, self._guard)
        except ApiError as error:
            if error.code != 404:
                raise

    async def _get(self, path: str, accept: str) -> Json | None:
        try:
            return (await self.transport.request("GET", path, None, None, {"Accept": accept})).body
        except ApiError as error:
            if error.code == 404:
                return None
            raise

    async def _write(self, method: str, path: str, body: Json, content_type: str, **params: str) -> Reply:
        params["fieldManager"] = self.manager
        if self.dry_run:
            params["dryRun"] = "All"
        return await self.transport.request(
            method, path, params, body, {"Content-Type": content_type}, self._guard
        )


@asynccontextmanager
async def connect(
    connection: ConnectionOptions, *, retry_seconds: float = 2, stop: asyncio.Event | None = None
) -> AsyncIterator[Client]:
    """A client of a cluster that has answered, within `retry_seconds` of trying. `stop` ends the login."""
    credentials = await _log_in(connection, stop or asyncio.Event())
    transport = Transport(connection, credentials)
    try:
        try:
            async with asyncio.timeout(retry_seconds + _CONNECT_SECONDS):
                await retry_transient(lambda: transport.request("GET", "/api"), seconds=retry_seconds)
        except (KubeError, TimeoutError) as error:
            refused = isinstance(error, ApiError) and error.code in (401, 403)
            raise UsageError(
                f'cannot use the cluster of the context "{credentials.context}": {str(error) or "no answer"}',
                "Log in again, or choose another context with --context." if refused else NO_CLUSTER_ADVICE,
            ) from None
        yield Client(transport)
    finally:
        await transport.close()


async def _log_in(connection: ConnectionOptions, stop: asyncio.Event) -> Credentials:
    cancelled = threading.Event()
    try:
        credentials = await run_until(stop, asyncio.to_thread(load_credentials, connection, cancelled))
    finally:
        cancelled.set()  # A plugin may be waiting for its user, and would keep the process from ending.
    if credentials is None:
        raise CvoError("interrupted while logging in", "Nothing was changed.")
    return credentials
