"""The Lease that keeps two writers from interleaving."""

import asyncio
import math
import socket
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from cvo.errors import CvoError, RefusedError
from cvo.kube.by_name import named
from cvo.kube.client import Client
from cvo.kube.errors import ApiError, KubeError
from cvo.kube.informer import Informer, version_of
from cvo.kube.resources import LEASES, NAMESPACES
from cvo.kube.retry import retry_transient
from cvo.objects import Json, dig
from cvo.times import format_duration, now, parse_timestamp, timestamp

_POLL = 0.25
_REQUEST_SECONDS = 8
_RESIDENT = "cvo/resident"
"""Names the holder, if that is a resident operator."""
_RENEWAL_REQUEST = "cvo/knock"


class Timings(NamedTuple):
    duration: float
    write_for: float
    """Writes stop this long after the last renewal, which leaves those in flight time to land."""
    renew_every: float

    def scaled_to(self, duration: float) -> "Timings":
        return Timings(*(seconds * duration / self.duration for seconds in self))


ONE_RUN = Timings(12, 8, 2)
RESIDENT = Timings(137, 107, 26)
RESIDENT_ON_ONE_NODE = Timings(270, 240, 60)


class LeaseLostError(CvoError):
    pass


def holder_of(lease: Json | None) -> str:
    return str(dig(lease, "spec", "holderIdentity") or "")


def is_resident(lease: Json) -> bool:
    """Only a resident operator, ours or OpenShift's, asks for minutes."""
    return _renews_on_request(lease) or _duration(lease) > 60


def seconds_left(lease: Json) -> float:
    """By the holder's clock and ours, which may disagree."""
    renewed = dig(lease, "spec", "renewTime")
    return _duration(lease) - ((now() - parse_timestamp(renewed)).total_seconds() if renewed else 0)


class Lease:
    def __init__(self, client: Client, namespace: str, name: str, timings: Timings = ONE_RUN) -> None:
        self.identity = f"{socket.gethostname()}_{uuid.uuid4()}"
        self._lost: LeaseLostError | None = None
        self._client, self._timings = client, timings
        self._namespace, self._name = namespace, name
        self._held: Json | None = None
        self._renewed_at = (-math.inf, -math.inf)
        self._renewed = asyncio.Event()
        self._informer: Informer | None = None

    def informer(self) -> Informer:
        """A resident runs this, and sees at once that the Lease is free, taken, or to be renewed."""
        self._informer = self._informer or Informer(self._client, LEASES, self._namespace, named(self._name))
        return self._informer

    async def acquire(self, report: Callable[[str], None]) -> None:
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
                    report(
                        f"{holder} holds the Lease; waiting up to {format_duration(wait)} for it to expire"
                    )
                    await self._request_renewal(lease)
                if lease["spec"] != first_seen:
                    raise self._refusal(lease)
                if time.monotonic() < expiry:
                    return False
            await self._claim(lease)
            return True

        while not await retry_transient(attempt):
            await asyncio.sleep(_POLL)

    async def stand_by(self, report: Callable[[str], None]) -> None:
        """Returns with the Lease, however long another holds it."""
        informer = self.informer()
        seen: Json | None = None
        expiry = 0.0
        while True:
            await informer.synced()
            lease = informer.objects.get((self._namespace, self._name))
            if lease is None or (holder := holder_of(lease)) in ("", self.identity):
                expiry = 0
            elif lease["spec"] != dig(seen, "spec"):
                if holder != holder_of(seen):
                    report(f"Standing by: {holder} holds the Lease")
                expiry = time.monotonic() + (_duration(lease) if seen else _time_to_expiry(lease))
            seen = lease
            if time.monotonic() >= expiry:
                try:
                    return await self._claim(lease)
                except KubeError as error:  # Most likely, another was quicker.
                    if isinstance(error, ApiError) and error.code == 403 and "terminated" not in str(error):
                        raise
            await informer.next_change(max(expiry - time.monotonic(), _POLL))

    async def keep(self, warn: Callable[[str], None] = lambda text: None) -> None:
        """Renews for ever, through any outage. Raises LeaseLostError if another writer takes over."""
        paused = False
        while True:
            await self._until_due()
            try:
                async with asyncio.timeout(_REQUEST_SECONDS):
                    await self._renew()
                paused = False
            except (KubeError, TimeoutError) as error:
                if not (paused or self.may_write()):
                    paused = True
                    warn(f"writes are paused until the Lease can be renewed: {str(error) or 'no answer'}")

    async def guard_write(self) -> None:
        """Returns when it is safe to write."""
        while not self.may_write():
            if self._lost:
                raise self._lost
            self._renewed.clear()
            await self._renewed.wait()

    def may_write(self) -> bool:
        # The monotonic clock stands still while a laptop sleeps, and the wall clock can be set back.
        steady, wall = self._renewed_at
        return max(time.monotonic() - steady, time.time() - wall) < self._timings.write_for

    async def release(self) -> None:
        """Best effort: an unreleased Lease only delays the next writer."""

        async def attempt() -> None:
            if (lease := await self._read()) and holder_of(lease) == self.identity:
                lease["spec"].update(holderIdentity="", leaseDurationSeconds=1)
                await self._client.replace(LEASES, lease)

        self._renewed_at = (-math.inf, -math.inf)
        with suppress(KubeError, TimeoutError):
            async with asyncio.timeout(2):
                await retry_transient(attempt, seconds=0.2)

    async def _until_due(self) -> None:
        if not (self._held and self.may_write()):
            return await asyncio.sleep(_POLL)
        if not (informer := self._informer):
            return await asyncio.sleep(self._timings.renew_every)
        due, ours = time.monotonic() + self._timings.renew_every, version_of(self._held)
        while (left := due - time.monotonic()) > 0:
            lease = informer.objects.get((self._namespace, self._name))
            if informer.version > ours and (lease is None or version_of(lease) > ours):
                self._held = None
                return None
            await informer.next_change(left)
        return None

    async def _request_renewal(self, lease: Json) -> None:
        """A resident renews only every 26 seconds, but at once if its Lease is touched."""
        if _renews_on_request(lease):
            with suppress(KubeError):
                request = {"metadata": {"annotations": {_RENEWAL_REQUEST: self.identity}}}
                await self._client.patch(LEASES, lease, request)

    def _refusal(self, lease: Json) -> RefusedError:
        renews = f"{holder_of(lease)} renews the Lease {self._namespace}/{self._name}"
        if not is_resident(lease):
            advice = "Let it finish, or stop it, and run this again. `cvo status` shows how far it is."
            return RefusedError(f"another writer is live: {renews}", advice)
        return RefusedError(
            f"a resident operator keeps this cluster: {renews}",
            "Ask it for the release with `cvo upgrade --to-image`, or start it again with the new payload. "
            "Or stop it first, with "
            f"`kubectl -n {self._namespace} scale deployment/cvo --replicas=0`.",
        )

    async def _read(self) -> Json | None:
        return await self._client.get(LEASES, self._name, self._namespace)

    async def _renew(self) -> None:
        lease, self._held = self._held, None
        if lease is None:  # The last renewal failed, or landed with its answer lost.
            lease = await self._read()
            if lease and holder_of(lease) != self.identity:
                self._renewed_at = (-math.inf, -math.inf)
                self._lost = LeaseLostError(
                    f"the Lease was taken over by {holder_of(lease) or 'a writer that has since left'}",
                    "`cvo status` shows what that writer did.",
                )
                raise self._lost
        await self._claim(lease)

    async def _claim(self, lease: Json | None) -> None:
        started, moment = (time.monotonic(), time.time()), timestamp(now(), "microseconds")
        body = lease or LEASES.new(self._name, self._namespace)
        spec, notes = dict(body.get("spec") or {}), dict(dig(body, "metadata", "annotations") or {})
        if holder_of(lease) != self.identity:
            spec.update(acquireTime=moment, leaseTransitions=spec.get("leaseTransitions", -1) + 1)
        duration = math.ceil(self._timings.duration)
        spec.update(holderIdentity=self.identity, leaseDurationSeconds=duration, renewTime=moment)
        notes = {key: text for key, text in notes.items() if key not in (_RESIDENT, _RENEWAL_REQUEST)}
        notes |= {_RESIDENT: self.identity} if self._informer else {}
        body = body | {"metadata": body["metadata"] | {"annotations": notes}, "spec": spec}
        if lease:
            self._held = await self._client.replace(LEASES, body)
        else:
            self._held = await self._create(body)
        self._renewed_at = started
        self._renewed.set()

    async def _create(self, body: Json) -> Json:
        try:
            return (await self._client.create(LEASES, body)).body
        except ApiError as error:
            if error.missing_namespace:
                await self._client.apply(NAMESPACES, NAMESPACES.new(self._namespace))
            raise


def _renews_on_request(lease: Json) -> bool:
    return bool(dig(lease, "metadata", "annotations", _RESIDENT) == holder_of(lease))


def _duration(lease: Json) -> float:
    return float(dig(lease, "spec", "leaseDurationSeconds") or 0)


def _time_to_expiry(lease: Json) -> float:
    """Clocks differ, so even a Lease that looks expired is watched for longer than a renewal takes."""
    return min(_duration(lease), max(seconds_left(lease), _duration(lease) / 4))
