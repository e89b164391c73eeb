"""The Lease that keeps two writers from interleaving."""

import asyncio
import socket
import time
import uuid
from collections.abc import Callable
from contextlib import suppress

from cvo.errors import CvoError, RefusedError
from cvo.kube.client import Client
from cvo.kube.errors import KubeError
from cvo.kube.resources import LEASES
from cvo.kube.retrying import persist
from cvo.objects import Json, dig
from cvo.times import format_duration, now, parse_timestamp, timestamp

DURATION = 12
_RENEW_EVERY = 2
# Writes stop this long after the last renewal, which leaves those in flight time to land.
_WRITE_FOR = 8
_POLL = 0.25


class LeaseLostError(CvoError):
    pass


def holder_of(lease: Json | None) -> str:
    return str(dig(lease, "spec", "holderIdentity") or "")


def seconds_left(lease: Json) -> float:
    """By the holder's clock and ours, which may disagree."""
    spec = lease["spec"]
    age = (now() - parse_timestamp(spec["renewTime"])).total_seconds() if spec.get("renewTime") else 0
    return float(spec.get("leaseDurationSeconds") or 0) - age


class Lease:
    def __init__(self, client: Client, namespace: str, name: str) -> None:
        self.identity = f"{socket.gethostname()}_{uuid.uuid4()}"
        self.lost = False
        self._client = client
        self._namespace, self._name = namespace, name
        self._held: Json | None = None
        self._renewed_at = (0.0, 0.0)
        self._renewed = asyncio.Event()

    async def acquire(self, say: Callable[[str], None]) -> None:
        """Waits out a dead holder. Raises RefusedError on seeing a live one."""
        first_seen: Json | None = None
        expiry = 0.0

        async def attempt() -> bool:
            nonlocal first_seen, expiry
            lease = await self._read()
            if lease and (holder := holder_of(lease)) not in ("", self.identity):
                if first_seen is None:
                    first_seen, wait = lease["spec"], _time_to_expiry(lease)
                    expiry = time.monotonic() + wait
                    say(f"{holder} holds the Lease; waiting up to {format_duration(wait)} for it to expire")
                if lease["spec"] != first_seen:
                    raise RefusedError(
                        f"another writer is live: {holder} renews the Lease {self._namespace}/{self._name}",
                        "Let it finish, or stop it, and run this again. `cvo status` shows how far it is.",
                    )
                if time.monotonic() < expiry:
                    return False
            await self._claim(lease)
            return True

        while not await persist(attempt):
            await asyncio.sleep(_POLL)

    async def keep(self) -> None:
        """Renews for ever, through any outage. Raises LeaseLostError if another writer takes over."""
        while True:
            await asyncio.sleep(_RENEW_EVERY if self._held and self._may_write() else _POLL)
            with suppress(KubeError, TimeoutError):
                async with asyncio.timeout(_WRITE_FOR):
                    await self._renew()

    async def permit(self) -> None:
        """Returns when it is safe to write."""
        while not self._may_write():
            self._renewed.clear()
            await self._renewed.wait()

    async def release(self) -> None:
        """Best effort: an unreleased Lease only delays the next writer."""
        with suppress(KubeError, TimeoutError):
            async with asyncio.timeout(2):
                if (lease := await self._read()) and holder_of(lease) == self.identity:
                    lease["spec"].update(holderIdentity="", leaseDurationSeconds=1)
                    await self._client.replace(LEASES, lease)

    def _may_write(self) -> bool:
        # The monotonic clock stands still while a laptop sleeps, and the wall clock can be set back.
        steady, wall = self._renewed_at
        return max(time.monotonic() - steady, time.time() - wall) < _WRITE_FOR

    async def _read(self) -> Json | None:
        return await self._client.get(LEASES, self._name, self._namespace)

    async def _renew(self) -> None:
        lease, self._held = self._held, None
        if lease is None:  # The last renewal failed, or landed with its answer lost.
            lease = await self._read()
            if lease and holder_of(lease) != self.identity:
                self.lost, self._renewed_at = True, (0.0, 0.0)
                raise LeaseLostError(
                    f"the Lease was taken over by {holder_of(lease) or 'a writer that has since left'}",
                    "`cvo status` shows what that writer did.",
                )
        await self._claim(lease)

    async def _claim(self, lease: Json | None) -> None:
        started, moment = (time.monotonic(), time.time()), timestamp(now(), "microseconds")
        spec = dict(lease.get("spec") or {}) if lease else {}
        if holder_of(lease) != self.identity:
            spec.update(acquireTime=moment, leaseTransitions=spec.get("leaseTransitions", -1) + 1)
        spec.update(holderIdentity=self.identity, leaseDurationSeconds=DURATION, renewTime=moment)
        if lease:
            self._held = await self._client.replace(LEASES, lease | {"spec": spec})
        else:
            new = LEASES.new(self._name, self._namespace) | {"spec": spec}
            self._held = (await self._client.create(LEASES, new)).body
        self._renewed_at = started
        self._renewed.set()


def _time_to_expiry(lease: Json) -> float:
    """Clocks differ, so even a Lease that looks expired is watched for longer than a renewal takes."""
    duration = float(lease["spec"].get("leaseDurationSeconds") or 0)
    return min(duration, max(seconds_left(lease), duration / 4))
