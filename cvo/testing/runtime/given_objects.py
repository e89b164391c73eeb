"""Creates the objects that a test gives, with stand-ins for the CRDs and namespaces that they lack."""

import asyncio
import copy
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress

from cvo.apply import placeholder_crds, schemas
from cvo.apply.request_body import normalize
from cvo.apply.schema_check import unknown_fields
from cvo.apply.schema_reader import read_schemas
from cvo.errors import UsageError
from cvo.kube.client import METADATA_LIST, Client
from cvo.kube.discovery import Discovery
from cvo.kube.errors import KubeError
from cvo.kube.resources import CRDS, NAMESPACES, Resource
from cvo.lint.spelling import meant
from cvo.objects import CRD, NAMESPACE, Identity, Json, Kind, condition, explanation, holds
from cvo.payload.kinds import Definition, is_built_in
from cvo.testing.runtime import given_refusals, retry_policy
from cvo.testing.runtime.cleanup import Cleanup

_LAST_REQUEST_SECONDS = 60


class GivenObjects:
    def __init__(self, client: Client, cleanup: Cleanup, seconds: float) -> None:
        """`seconds` is how long an error that may pass is retried."""
        self._client, self._cleanup, self._seconds = client, cleanup, seconds
        self._defaults: set[Kind] = set()
        self._unchecked: list[Json] = []
        """What was given to a stand-in, which takes any field."""

    async def add_defaults(self, objects: Sequence[Json]) -> None:
        """An object that exists is left as it is."""
        self._defaults, self._unchecked = {Identity.of(obj).type for obj in objects}, []
        writer = _Writer(self._client, self._cleanup, self._seconds, overwrite=False)
        await asyncio.gather(*map(writer.write, objects))

    async def apply(self, objects: Sequence[Json], defined: Collection[Kind]) -> None:
        # A writer remembers kinds, and a rollout may change those between two calls.
        writer = _Writer(
            self._client, self._cleanup, self._seconds, overwrite=True, defined={*defined, *self._defaults}
        )
        for obj in sorted(objects, key=lambda obj: Identity.of(obj).type not in (NAMESPACE, CRD)):
            await writer.write(obj)
            if Identity.of(obj).type in writer.stand_ins:
                self._unchecked.append(copy.deepcopy(obj))

    def check_stand_ins(self, defined: Collection[Kind], crds: Iterable[Json]) -> None:
        by_kind = {Definition.of(crd).kind: crd for crd in crds}
        known = {*defined, *by_kind, *self._defaults}
        for obj in self._unchecked:
            identity = Identity.of(obj)
            given_refusals.check_kind(identity, known)
            schema = schemas.in_crd(by_kind.get(identity.type, {}), obj["apiVersion"].rpartition("/")[2])
            if schema and (fields := unknown_fields(obj, schema)):
                raise given_refusals.unknown_fields_error(identity, fields)
        # What a later release removes is that release's doing.
        self._unchecked = [
            obj for obj in self._unchecked if Identity.of(obj).type not in {*defined, *by_kind}
        ]


class _Writer:
    def __init__(
        self,
        client: Client,
        cleanup: Cleanup,
        seconds: float,
        *,
        overwrite: bool,
        defined: Collection[Kind] | None = None,
    ) -> None:
        """Kinds are checked only with `defined`."""
        self._client, self._cleanup, self._overwrite, self._defined = client, cleanup, overwrite, defined
        self._seconds, self._discovery = seconds, Discovery(client)
        self.stand_ins: set[Kind] = set()

    async def write(self, obj: Json) -> None:
        identity, limit = Identity.of(obj), self._seconds + _LAST_REQUEST_SECONDS

        async def attempt() -> None:
            try:
                await self._put(obj, overwrite=self._overwrite)
            except KubeError:
                self._discovery.forget(identity.type)
                raise

        try:
            async with asyncio.timeout(limit):
                await retry_policy.retry(attempt, self._seconds)
        except KubeError as error:
            raise await self._refusal(obj, error) from None
        except TimeoutError:
            raise UsageError(
                f"the given {identity} was not ready after {limit:g}s: the server did not answer"
            ) from None

    async def _refusal(self, obj: Json, error: KubeError) -> UsageError:
        """The schema can say which field was meant, and the server does not."""
        identity = Identity.of(obj)
        if given_refusals.is_about_fields(error):
            with suppress(KubeError):
                known = await read_schemas(self._client, self._discovery, obj["apiVersion"], {identity.kind})
                if (schema := known.get(identity.kind)) and (fields := unknown_fields(obj, schema)):
                    return given_refusals.unknown_fields_error(identity, fields)
        return given_refusals.refusal(identity, error)

    async def _put(self, obj: Json, *, overwrite: bool) -> None:
        identity, status = Identity.of(obj), obj.get("status")
        resource = await self._resource(obj)
        body = normalize(copy.deepcopy(obj), resource, identity.namespace or "default")
        if namespace := body["metadata"].get("namespace", ""):
            stand_in = NAMESPACES.new(namespace, labels={placeholder_crds.LABEL: "true"})
            await self._put(stand_in, overwrite=False)
        exists = await self._client.get_metadata(resource, identity.name, namespace)
        if not exists:
            await self._send(resource.path_of(body), body, "apply-patch+yaml", force="true")
            self._cleanup.track(resource.api_version, Identity.of(body))
        elif overwrite:
            await self._send(resource.path_of(body), body, "merge-patch+json")
        if identity.type == CRD:
            await self._wait_established(identity)
        elif status and resource.has_status and (overwrite or not exists):
            await self._send(resource.path_of(body, "status"), {"status": status}, "merge-patch+json")

    async def _send(self, path: str, patch: Json, patch_type: str, **params: str) -> None:
        """Unlike the client's own patches, it has an unknown field refused, and not pruned."""
        validation = "Strict" if self._overwrite else "Ignore"
        params |= {"fieldManager": self._client.manager, "fieldValidation": validation}
        headers = {"Content-Type": f"application/{patch_type}"}
        await self._client.transport.request("PATCH", path, params, patch, headers)

    async def _wait_established(self, crd: Identity) -> None:
        while not holds(live := await self._client.get(CRDS, crd.name), "Established"):
            if not live:
                raise UsageError(f"the given {crd} was deleted before it could be used")
            if (names := condition(live, "NamesAccepted")).get("status") == "False":
                raise UsageError(f"the names of the given {crd} are taken: {explanation(names)}")
            await asyncio.sleep(0.01)
        self._discovery.learn(live or {})

    async def _resource(self, obj: Json) -> Resource:
        identity, api_version = Identity.of(obj), obj["apiVersion"]
        found = await self._discovery.find(api_version, identity.kind)
        if not is_built_in(identity.type):
            found = found or await self._define(identity, api_version)
            if found and self._defined is not None:
                crd = await self._client.get_metadata(CRDS, f"{found.plural}.{identity.group}")
                self.stand_ins |= {identity.type} if crd and placeholder_crds.is_placeholder(crd) else set()
        if found is None or found.api_version != api_version:
            others = () if found else await self._discovery.of_group(identity.group)
            near = meant(identity.kind, (each.kind for each in others))
            hint = f"; it is at {found.api_version}" if found else f'; did you mean "{near}"?' if near else ""
            raise UsageError(f"the given {identity} has a kind that is not served at {api_version}{hint}")
        return found

    async def _define(self, identity: Identity, api_version: str) -> Resource | None:
        """Makes a stand-in, unless the kind has a CRD that the server's discovery does not show yet."""
        real: dict[Kind, Json] = {}
        if self._defined is not None:
            real = {Definition.of(crd).kind: crd for crd in await self._real_crds(identity.group)}
            given_refusals.check_kind(identity, {*self._defined, *real})
        if identity.type in real:
            await self._wait_established(Identity.of(real[identity.type]))
        else:
            versions = {api_version.rpartition("/")[2]}
            stand_in = placeholder_crds.crd_for(identity.type, versions, bool(identity.namespace))
            await self._put(stand_in, overwrite=False)
        return await self._discovery.find(api_version, identity.kind)

    async def _real_crds(self, group: str) -> list[Json]:
        names = [
            crd["metadata"]["name"]
            async for page in self._client.pages(CRDS, accept=METADATA_LIST)
            for crd in page["items"]
            if crd["metadata"]["name"].partition(".")[2] == group and not placeholder_crds.is_placeholder(crd)
        ]
        return [crd for name in names if (crd := await self._client.get(CRDS, name))]
