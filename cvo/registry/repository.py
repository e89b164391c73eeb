"""One repository's manifests and blobs, by the OCI distribution protocol. All that is read is verified."""

import asyncio
import hashlib
import io
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from typing import IO
from urllib.parse import urlencode

import aiohttp
import tenacity
from yarl import URL

from cvo.digests import algorithm_of, digest_of, is_digest
from cvo.net import http
from cvo.net.errors import WebError
from cvo.objects import mappings
from cvo.registry.auth_challenge import RegistryLogin
from cvo.registry.connection_settings import RegistryAccess
from cvo.registry.errors import NotFoundError, RegistryError
from cvo.registry.manifests import (
    ACCEPTED,
    MAX_DOCUMENT_SIZE,
    ChartManifest,
    Descriptor,
    Image,
    Index,
    read_manifest,
    read_object,
)
from cvo.registry.mirrors import matched_length, rule_for
from cvo.registry.references import Reference
from cvo.registry.transport import RegistryReply, RegistryTransport, TransientError, same_origin

MAX_BLOB_SIZE = 2 * 2**30
FIRST_RETRY_DELAY: float = 0.25
_MAX_RETRY_DELAY = 10


def _retry_delay(state: tenacity.RetryCallState) -> float:
    error = state.outcome.exception() if state.outcome else None
    retry_after = error.retry_after if isinstance(error, TransientError) else 0
    return min(max(retry_after, FIRST_RETRY_DELAY * state.attempt_number**2), _MAX_RETRY_DELAY)


_retry_transient = tenacity.retry(
    retry=tenacity.retry_if_exception_type(TransientError),
    stop=tenacity.stop_after_attempt(3),
    wait=_retry_delay,
    reraise=True,
)


@asynccontextmanager
async def connect(
    reference: Reference, access: RegistryAccess, actions: str = "pull", *, insecure: bool | None = None
) -> AsyncIterator["Repository"]:
    """To the very registry that is named, never a mirror. By default, its own rule says if it is insecure."""
    if not reference.registry:
        raise RegistryError("it names no registry", "Write it as HOST/REPOSITORY:TAG.")
    name = reference.full_name
    rule = rule_for(access.conf.rules, name)
    if rule and rule.blocked:
        raise RegistryError(f"{rule.prefix} is blocked by {rule.origin}")
    if insecure is None:
        insecure = bool(rule and rule.source.insecure)
    insecure = insecure or any(matched_length(prefix, name) for prefix in access.insecure_prefixes)
    async with http.Session() as session:
        transport = RegistryTransport(session, access, name.partition("/")[0], insecure=insecure)
        await transport.detect_scheme()
        login = RegistryLogin(transport, access, reference)
        try:
            yield Repository(transport, login, reference.path, actions)
        except RegistryError as error:
            raise type(error)(login.masked(str(error)), error.advice) from None


class Repository:
    def __init__(self, transport: RegistryTransport, login: RegistryLogin, path: str, actions: str) -> None:
        self._transport = transport
        self._login = login
        self._path = path
        self._scopes = [f"repository:{path}:{actions}"]

    async def manifest(self, locator: str, size: int | None = None) -> Image | Index:
        """`locator` is a tag or a digest."""
        if isinstance(found := await self.any_manifest(locator, size), ChartManifest):
            raise RegistryError(
                "it is a Helm chart, not an image",
                "Make a release image of it with `cvo release new` and `cvo release push`.",
            )
        return found

    @_retry_transient
    async def any_manifest(self, locator: str, size: int | None = None) -> Image | Index | ChartManifest:
        url = self._url(f"manifests/{locator}")
        async with self._request("GET", url, (200,), {"Accept": ", ".join(ACCEPTED)}) as reply:
            content = await http.read_at_most(reply.response, MAX_DOCUMENT_SIZE)
            claimed = reply.response.headers.get("Docker-Content-Digest", "")
        # The digest of a signed schema 1 manifest is not that of its bytes. It is refused by name below.
        expected = next(filter(is_digest, (locator, "" if b'"fsLayers"' in content else claimed)), "")
        digest = digest_of(content, algorithm_of(expected or "sha256"))
        if expected not in ("", digest):
            raise RegistryError(f"the manifest does not match its digest {expected}")
        if size not in (None, len(content)):
            raise RegistryError(f"the manifest {digest} is not of the size that its index states")
        return read_manifest(content, digest)

    @_retry_transient
    async def download(self, blob: Descriptor, file: IO[bytes], limit: int = MAX_BLOB_SIZE) -> None:
        """The content of `file` is verified only if this returns."""
        if blob.size > limit:
            raise RegistryError(f"the blob {blob.digest} is larger than {limit // 2**20} MiB")
        file.seek(0)
        file.truncate()
        hashed, size = hashlib.new(algorithm_of(blob.digest)), 0
        async with self._request("GET", self._url(f"blobs/{blob.digest}"), (200,)) as reply:
            async for chunk in reply.chunks():
                if (size := size + len(chunk)) > blob.size:
                    break
                hashed.update(chunk)
                try:
                    file.write(chunk)
                except OSError as error:
                    raise RegistryError(f"cannot store a blob: {error.strerror}") from None
                await asyncio.sleep(0)
        if size != blob.size or f"{hashed.name}:{hashed.hexdigest()}" != blob.digest:
            raise RegistryError(f"the blob {blob.digest} does not match its digest and size")
        file.seek(0)

    @_retry_transient
    async def has(self, blob: Descriptor) -> bool:
        async with self._request("HEAD", self._url(f"blobs/{blob.digest}"), (200, 404)) as reply:
            return reply.response.status == 200

    async def mount(self, blob: Descriptor, source: "Repository") -> bool:
        """Tries a cross-repository mount of the blob, which saves an upload."""
        if not same_origin(self._transport.root, source._transport.root):
            return False
        scopes = self._scopes
        self._scopes = [*scopes, f"repository:{source._path}:pull"]
        url = self._url("blobs/uploads/").with_query({"mount": blob.digest, "from": source._path})
        try:
            async with self._request("POST", url, (201, 202)) as reply:
                if reply.response.status == 201:
                    return True
                upload_url = self._location(reply)
            async with self._request("DELETE", upload_url, (204,)):
                return False
        except RegistryError:
            return False  # The upload will report any lasting error.
        finally:
            self._scopes = scopes

    @_retry_transient
    async def upload(self, blob: Descriptor, file: IO[bytes]) -> None:
        async with self._request("POST", self._url("blobs/uploads/"), (202,)) as reply:
            upload_url = self._location(reply)
        separator = "&" if upload_url.raw_query_string else "?"
        url = URL(f"{upload_url}{separator}{urlencode({'digest': blob.digest})}", encoded=True)
        async with self._request("PUT", url, (201,), {"Content-Type": "application/octet-stream"}, file):
            pass

    @_retry_transient
    async def put_manifest(self, locator: str, media_type: str, content: bytes) -> None:
        url, headers = self._url(f"manifests/{locator}"), {"Content-Type": media_type}
        async with self._request("PUT", url, (200, 201), headers, io.BytesIO(content)) as reply:
            stored = reply.response.headers.get("Docker-Content-Digest", "")
        if is_digest(stored) and stored != digest_of(content, algorithm_of(stored)):
            raise RegistryError(f"the registry altered the manifest, and stored it as {stored}")

    def _url(self, path: str) -> URL:
        return self._transport.root.with_path(f"/v2/{self._path}/{path}")

    def _location(self, reply: RegistryReply) -> URL:
        if not (location := reply.response.headers.get("Location")):
            raise RegistryError("the registry did not say where to upload")
        return self._transport.resolve_location(location, reply.response.url)

    @asynccontextmanager
    async def _request(
        self,
        method: str,
        url: URL,
        expected: tuple[int, ...],
        headers: Mapping[str, str] | None = None,
        body: IO[bytes] | None = None,
    ) -> AsyncIterator[RegistryReply]:
        """Logs in when challenged, so also when a token has expired. No other host may challenge."""
        root = self._transport.root
        for may_log_in in (True, False):
            authorization = self._login.authorization if same_origin(url, root) else ""
            async with self._transport.request(method, url, authorization, headers, body) as reply:
                response = reply.response
                if response.status in expected:
                    yield reply
                    return
                if not (may_log_in and response.status == 401 and same_origin(response.url, root)):
                    raise await self._failure(response)
            await self._login.answer(response.headers.getall("WWW-Authenticate", ()), self._scopes)

    async def _failure(self, response: aiohttp.ClientResponse) -> RegistryError:
        detail = ""
        with suppress(WebError, RegistryError):
            errors = mappings(read_object(await http.read_at_most(response, 2**16), ""), "errors")
            detail = "; ".join(str(error.get("message") or error.get("code")) for error in errors)
        detail, status = self._login.masked(detail)[:300], response.status
        if status in (401, 403) and same_origin(response.url, self._transport.root):
            return self._login.access_denied(detail)
        message = f"{response.url.origin()} answered {status}: {detail or response.reason}"
        if status not in (408, 429, 500, 502, 503, 504):
            # Some registries hide a private repository from those who have not logged in.
            return NotFoundError(message + self._login.problems) if status == 404 else RegistryError(message)
        error, retry_after = TransientError(message), response.headers.get("Retry-After", "")
        error.retry_after = float(retry_after) if retry_after.isdecimal() else 0
        return error
