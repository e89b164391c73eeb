"""Reads the cluster, and decides which release it should hold, with which contents."""

import asyncio
from dataclasses import dataclass, replace

from cvo.engine import gates
from cvo.engine.preflight import judge
from cvo.engine.survey import Survey, survey
from cvo.engine.upgradeable import UpgradeableSources
from cvo.errors import UsageError
from cvo.kube.informer import informer_factory
from cvo.objects import Json, dig, mappings
from cvo.operator.active_release import ActiveRelease, Engine
from cvo.operator.fetcher import FetchedRelease, FetchRequest, ReleaseFetcher, failed
from cvo.operator.target_rules import names, pending_request, why_not_own
from cvo.payload.release import CONTENT_IMAGE, LoadedRelease
from cvo.status import history, spec
from cvo.status.clusterversion import Condition, ControllerStatus, Target, named
from cvo.status.spec import Request


@dataclass(frozen=True, slots=True)
class Decision:
    remarks: ControllerStatus
    survey: Survey | None = None
    """None to apply nothing."""
    target: Target | None = None


class Decider:
    def __init__(
        self, engine: Engine, own: LoadedRelease, sources: UpgradeableSources, shelf: ReleaseFetcher
    ) -> None:
        self._engine, self._sources, self._shelf = engine, sources, shelf
        self._own = FetchedRelease(replace(engine.settings.choices, capabilities=None), own)
        self._in_use: FetchedRelease | None = None
        self._orders: list[FetchRequest] = []
        self._recognised = False

    async def decide(self, tenure: ActiveRelease | None) -> Decision:
        """Another release takes over if it is wanted and accepted. Until then the head of history stays."""
        live, self._orders = self._engine.reporter.live, []
        remarks = ControllerStatus(live["metadata"]["generation"])
        await self._recognise_own(live)
        found = await self._survey(self._own, tenure, live)
        entries, own = _history(found), self._own.release
        force = self._engine.settings.engine.force
        objection = why_not_own(entries, own.version, own.image, force=force)
        outcome: Decision | Condition | None = None
        if request := pending_request(live):
            objection = "spec.desiredUpdate asks for another"
            if not names(entries[0], request):
                outcome = await self._consider_request(request, found, tenure, live)
        elif not objection:
            objection = "its preconditions fail"
            outcome = await self._consider(self._own, found, remarks, force=force)
        if not isinstance(outcome, Decision):
            remarks = replace(remarks, refusal=outcome)
            outcome = await self._stay(entries[0] if entries else {}, found, tenure, remarks, objection)
        self._shelf.keep_only(self._orders)
        return outcome

    async def _consider_request(
        self, request: Request, own: Survey, tenure: ActiveRelease | None, live: Json
    ) -> Decision | Condition:
        is_own = request.image == self._own.release.image
        candidate = self._own if is_own else self._look(FetchRequest(request, on_record=False), own)
        if isinstance(candidate, Condition):
            return candidate
        if request.version not in ("", actual := candidate.release.version):
            expected = f"the expected upstream version {request.version}"
            return failed(
                "VerifyPayloadVersion", request, f"release image version {actual} does not match {expected}"
            )
        try:
            found = own if is_own else await self._survey(candidate, tenure, live)
        except UsageError as error:
            return failed("LoadPayload", request, str(error))
        remarks = ControllerStatus(live["metadata"]["generation"])
        return await self._consider(candidate, found, remarks, force=request.force, requested=True)

    async def _consider(
        self,
        candidate: FetchedRelease,
        found: Survey,
        remarks: ControllerStatus,
        *,
        force: bool,
        requested: bool = False,
    ) -> Decision | Condition:
        async with informer_factory(self._engine.client, gates.TRANSFORMS) as watches:
            verdict = await judge(watches, found, self._sources, force=force, requested=requested)
        if verdict.refused:
            return verdict.refusal
        risks = "\n".join(
            filter(None, ("" if found.is_head else candidate.risk, verdict.target.accepted_risks))
        )
        self._in_use = candidate
        return Decision(
            remarks, found, replace(verdict.target, accepted_risks=risks, verified=candidate.verified)
        )

    async def _stay(
        self, head: Json, own: Survey, tenure: ActiveRelease | None, remarks: ControllerStatus, objection: str
    ) -> Decision:
        live = own.cluster_version or {}
        candidate = self._payload_of(head, own) if own.history else None
        if isinstance(candidate, Condition) and candidate.status == "Unknown":
            return Decision(remarks)
        if isinstance(candidate, FetchedRelease):
            found = own if candidate is self._own else await self._survey(candidate, tenure, live)
            if found.is_head and isinstance(
                kept := await self._consider(candidate, found, remarks, force=False), Decision
            ):
                return kept
        release = self._own.release
        text = (
            f"Nothing is being applied. This operator lacks the payload of the cluster's release "
            f"{named(head.get('version', ''), head.get('image', ''))}, and does not apply its own, "
            f"{named(release.version, release.image)}, since {objection}."
        )
        text += f" {candidate.message}" if isinstance(candidate, Condition) else ""
        return Decision(replace(remarks, fault=Condition("PayloadUnavailable", text)))

    def _payload_of(self, head: Json, own: Survey) -> FetchedRelease | Condition | None:
        for candidate in filter(None, (self._own, self._in_use)):
            if history.describes(head, candidate.release.version, candidate.release.image):
                return candidate
        image = head.get("image") or ""
        if "@" in image and not image.startswith(CONTENT_IMAGE):
            return self._look(FetchRequest(Request(head.get("version") or "", image), on_record=True), own)
        # A tag may have moved since, so only a request that still stands can vouch for it.
        request = spec.request(own.cluster_version or {})
        return (
            self._look(FetchRequest(request, on_record=False), own)
            if request and request.image == image
            else None
        )

    def _look(self, order: FetchRequest, own: Survey) -> FetchedRelease | Condition:
        self._orders.append(order)
        return self._shelf.look(order, self._own.choices, own.payload.selection.profile)

    async def _survey(self, candidate: FetchedRelease, tenure: ActiveRelease | None, live: Json) -> Survey:
        earlier = tenure.payload if tenure and tenure.payload.release is candidate.release else None
        return await survey(
            self._engine.client, self._engine.discovery, candidate.choices, candidate.release, earlier, live
        )

    async def _recognise_own(self, live: Json) -> None:
        """With no --release-image, it may yet be the release that history knows by its pullspec."""
        own, head = self._own, (mappings(live, "status", "history") or [{}])[0]
        image = head.get("image") or CONTENT_IMAGE
        unnamed = own.choices.image is None and not image.startswith(CONTENT_IMAGE)
        if not self._recognised and unnamed and head.get("version") == own.release.version:
            choices = replace(own.choices, image=image)
            named_so = FetchedRelease(choices, await asyncio.to_thread(choices.load, own.release.profile))
            if (await self._survey(named_so, None, live)).payload.version_hash == dig(
                live, "status", "versionHash"
            ):
                self._own = named_so
        self._recognised = True


def _history(found: Survey) -> list[Json]:
    """The journal still knows the release of a cluster whose ClusterVersion was deleted."""
    plan = found.journal.plan
    return found.history or ([{"version": plan.stored.get("version"), "image": plan.image}] if plan else [])
