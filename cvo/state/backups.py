"""Keeps a copy of an object in the cluster while cvo replaces it, so that a killed process loses nothing."""

import base64
import gzip
import hashlib
import zlib
from collections.abc import Callable

import msgspec

from cvo.errors import CvoError
from cvo.kube.client import Client
from cvo.kube.errors import ApiError
from cvo.kube.resources import SECRETS, Resource
from cvo.objects import Identity, Json
from cvo.state.names import ReleaseRef

LABEL = "cvo/backup"
_KEY = "backup.json.gz"


class Backup(msgspec.Struct, frozen=True, rename="camel"):
    resource: Resource
    object: Json
    deleted_resource: Resource
    deleted_name: str
    deleted_uid: str
    """Whose deletion takes the object: its own, or its CRD's."""


class Backups:
    """Each is a Secret, since the object may be one."""

    def __init__(self, client: Client, ref: ReleaseRef, on_put_back: Callable[[Json, Json], None]) -> None:
        """`on_put_back` is given the old object, and the one that was made from its backup."""
        self.on_put_back = on_put_back
        self._client, self._ref = client, ref

    def place(self, identity: Identity) -> str:
        return f"the Secret {self._ref.namespace}/{self._name(identity)}"

    async def save(self, backup: Backup) -> None:
        identity = Identity.of(backup.object)
        secret = SECRETS.new(
            self._name(identity),
            self._ref.namespace,
            labels={LABEL: self._ref.name},
            annotations={LABEL: identity.ref},
        )
        packed = base64.b64encode(gzip.compress(msgspec.json.encode(backup))).decode()
        await self._client.apply(SECRETS, secret | {"data": {_KEY: packed}})

    async def all(self) -> list[Backup]:
        """Empty without the right to list Secrets. Each is then still found when its object is applied."""
        selector = {"labelSelector": f"{LABEL}={self._ref.name}"}
        try:
            return list(map(_unpack, await self._client.list(SECRETS, self._ref.namespace, selector)))
        except ApiError as error:
            if error.code == 403:
                return []
            raise

    async def find(self, identity: Identity) -> Backup | None:
        secret = await self._client.get(SECRETS, self._name(identity), self._ref.namespace)
        return _unpack(secret) if secret else None

    async def discard(self, identity: Identity) -> None:
        if secret := await self._client.get_metadata(SECRETS, self._name(identity), self._ref.namespace):
            await self._client.delete(SECRETS, secret)

    def _name(self, identity: Identity) -> str:
        return f"{self._ref.name}-backup-{hashlib.sha256('/'.join(identity).encode()).hexdigest()[:16]}"


def _unpack(secret: Json) -> Backup:
    try:
        return msgspec.json.decode(gzip.decompress(base64.b64decode(secret["data"][_KEY])), type=Backup)
    except (KeyError, ValueError, EOFError, gzip.BadGzipFile, zlib.error):
        namespace, name = secret["metadata"]["namespace"], secret["metadata"]["name"]
        raise CvoError(
            f"the Secret {namespace}/{name} is damaged, and may be the only copy of an object",
            f"Its annotation {LABEL} names the object. If that exists or is not needed, delete the Secret. "
            "Otherwise restore one of the two. Then run the same command again.",
        ) from None
