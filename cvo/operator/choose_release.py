"""Chooses the release that the resident operator should apply: a requested one, its own, or the cluster's."""

import asyncio
from dataclasses import dataclass, replace

from cvo.engine import early_refusals, preflight
from cvo.engine.preflight import CheckedRelease, Proposal
from cvo.errors import RefusedError, UsageError
from cvo.objects import Json, dig, mappings
from cvo.operator.active_release import contents
from cvo.operator.background_fetch import FetchedRelease, FetchRequest, ReleaseFetcher, failed
from cvo.operator.choice_rules import names, pending_request, why_not_own
from cvo.operator.context import OperatorContext
from cvo.operator.read_rollback import RollbackReader
from cvo.payload.release import CONTENT_IMAGE, LoadedRelease
from cvo.payload.selected_payload import Payload
from cvo.state import rollbacks
from cvo.status import history, spec
from cvo.status.conditions import Condition
from cvo.status.next_status import ControllerStatus, named
from cvo.status.spec import Request

_ROLLBACK = "a rollback is asked for"


@dataclass(frozen=True, slots=True)
class Choice:
    status: ControllerStatus
    release: CheckedRelease | None = None
    """None to apply nothing."""


class TargetChooser:
    def __init__(self, context: OperatorContext, own: LoadedRelease, fetcher: ReleaseFetcher) -> None:
        self._context, self._fetcher = context, fetcher
        self._own = FetchedRelease(replace(context.settings.load_options, capabilities=None), own)
        self._accepted: FetchedRelease | None = None
        self._active: Payload | None = None
        self._wanted: list[FetchRequest] = []
        self._looked_up_own = False
        self._generation = 0
        self._rollbacks = RollbackReader(context.cluster)

    async def choose(self, active: Payload | None) -> Choice:
        """Another release takes over if it is wanted and accepted. Until then the head of history stays."""
        live, self._active, self._wanted = self._context.cluster_version, active, []
        if self._generation != live["metadata"]["generation"]:  # Someone may have asked again, after a fix.
            self._generation = live["metadata"]["generation"]
            self._fetcher.forget_failed_requests()
        await self._look_up_own(live)
        own = await self._propose(self._own)
        entries, force = own.state.history, self._context.settings.rollout.force
        why_not = why_not_own(entries, self._own.release.version, self._own.release.image, force=force)
        outcome: CheckedRelease | Condition | None = None
        back = await self._rollbacks.wanted(live, own)
        is_back = isinstance(back, FetchedRelease) and own.state.is_at(back.release)
        if isinstance(back, Condition) and rollbacks.requested(live) and pending_request(live):
            why_not, outcome = _ROLLBACK, back
        elif isinstance(back, FetchedRelease) and rollbacks.requested(live) and not is_back:
            why_not, outcome = _ROLLBACK, await self._check_back(back, spec.request(live))
        elif request := pending_request(live):
            why_not = "spec.desiredUpdate asks for another"
            if not names(entries[0], request):
                outcome = await self._check_request(request, own)
        elif not why_not and not (is_back and own.state.is_at(self._own.release)):
            why_not = "its preconditions fail"
            outcome = await self._check(self._own, own, force=force)
        status = ControllerStatus(self._generation)
        if outcome is None or isinstance(outcome, Condition):
            choice = await self._keep_head(
                own, replace(status, refusal=outcome), why_not or "", back if is_back else None
            )
        else:
            choice = Choice(status, outcome)
        self._fetcher.keep_only(self._wanted)
        return choice

    async def _check_request(self, request: Request, own: Proposal) -> CheckedRelease | Condition:
        is_own = request.image == self._own.release.image
        fetched = self._own if is_own else self._fetch(FetchRequest(request, in_history=False), own)
        if isinstance(fetched, Condition):
            return fetched
        if request.version not in ("", actual := fetched.release.version):
            expected = f"the expected upstream version {request.version}"
            return failed(
                "VerifyPayloadVersion", request, f"release image version {actual} does not match {expected}"
            )
        try:
            proposal = own if is_own else await self._propose(fetched)
        except UsageError as error:
            return failed("LoadPayload", request, str(error))
        return await self._check(fetched, proposal, force=request.force, requested=True)

    async def _check_back(self, back: FetchedRelease, request: Request | None) -> CheckedRelease | Condition:
        try:
            proposal = await self._propose(back)
        except UsageError as error:
            return failed("LoadPayload", Request(back.release.version, back.release.image), str(error))
        return await self._check(back, proposal, force=bool(request and request.force))

    async def _check(
        self, fetched: FetchedRelease, proposal: Proposal, *, force: bool, requested: bool = False
    ) -> CheckedRelease | Condition:
        options = replace(self._context.settings.rollout, force=force)
        options = fetched.rollback.options(options) if fetched.rollback else options
        checked = await preflight.check(self._context.cluster, proposal, options, requested=requested)
        if (decision := checked.decision).refusal:
            return decision.refusal
        try:
            if not self._active or contents(self._active) != contents(proposal.payload):
                await preflight.field_check(self._context.cluster, proposal.payload, options).before_rollout()
                if not proposal.state.is_at(fetched.release):
                    await early_refusals.check(self._context.cluster, checked)
        except UsageError as error:
            return failed("LoadPayload", Request(fetched.release.version, fetched.release.image), str(error))
        except RefusedError as error:
            return Condition("PreconditionChecks", f"{error}. {error.advice}")
        self._accepted = fetched
        unverified = "" if proposal.state.is_at(fetched.release) else fetched.risk
        risks = "\n".join(filter(None, (unverified, decision.target.accepted_risks)))
        verified = fetched.verified or decision.target.verified
        target = replace(decision.target, accepted_risks=risks, verified=verified)
        return replace(checked, decision=replace(decision, target=target))

    async def _keep_head(
        self,
        own: Proposal,
        status: ControllerStatus,
        why_not_own: str,
        back: FetchedRelease | Condition | None,
    ) -> Choice:
        """`back` is the stored payload, if a rollback has made it the head."""
        head = (own.state.history or [{}])[0]
        fetched = back or (self._release_of(head, own) if head else None)
        if isinstance(fetched, Condition) and fetched.status == "Unknown":
            return Choice(status)
        if isinstance(fetched, FetchedRelease):
            proposal = own if fetched is self._own else await self._propose(fetched)
            if proposal.state.is_at(proposal.payload.release):
                outcome = await self._check(fetched, proposal, force=False)
                if isinstance(outcome, Condition):
                    return Choice(replace(status, failure=outcome))
                return Choice(status, outcome)
        release = self._own.release
        text = (
            f"Nothing is being applied. This operator lacks the payload of the cluster's release "
            f"{named(head.get('version', ''), head.get('image', ''))}, and does not apply its own, "
            f"{named(release.version, release.image)}, since {why_not_own}."
        )
        if isinstance(fetched, Condition):
            text += f" {fetched.message}"
        else:
            text += " Run the operator with the cluster's release, or with a newer one."
        return Choice(replace(status, failure=Condition("PayloadUnavailable", text)))

    def _release_of(self, head: Json, own: Proposal) -> FetchedRelease | Condition | None:
        for fetched in filter(None, (self._own, self._accepted)):
            if history.describes(head, fetched.release.version, fetched.release.image):
                return fetched
        image = head.get("image") or ""
        if "@" in image and not image.startswith(CONTENT_IMAGE):
            return self._fetch(FetchRequest(Request(head.get("version") or "", image), in_history=True), own)
        # A tag may have moved since, so only a request that is still in the spec can vouch for it.
        request = spec.request(own.state.cluster_version or {})
        if request and request.image == image:
            return self._fetch(FetchRequest(request, in_history=False), own)
        return None

    def _fetch(self, wanted: FetchRequest, own: Proposal) -> FetchedRelease | Condition:
        self._wanted.append(wanted)
        return self._fetcher.get(wanted, self._own.load_options, own.payload.selection.profile)

    async def _propose(self, fetched: FetchedRelease) -> Proposal:
        is_active = self._active and self._active.release.origin is fetched.release.origin
        earlier = self._active if is_active else None
        return await preflight.propose(self._context.cluster, fetched.load_options, fetched.release, earlier)

    async def _look_up_own(self, live: Json) -> None:
        """With no --release-image, it may yet be the release that history knows by its pullspec."""
        own, head = self._own, (mappings(live, "status", "history") or [{}])[0]
        image = head.get("image") or CONTENT_IMAGE
        unnamed = own.load_options.image is None and not image.startswith(CONTENT_IMAGE)
        if not self._looked_up_own and unnamed and head.get("version") == own.release.version:
            options = replace(own.load_options, image=image)
            renamed = FetchedRelease(options, await asyncio.to_thread(options.load, own.release.profile))
            if (await self._propose(renamed)).payload.version_hash == dig(live, "status", "versionHash"):
                self._own = renamed
        self._looked_up_own = True
