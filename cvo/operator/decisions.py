"""Reads the cluster, and decides which release it should hold, with which contents."""

from dataclasses import dataclass, replace

from cvo.kube.watching import watching
from cvo.objects import Json
from cvo.operator.targets import why_not_own
from cvo.operator.tenure import Engine, Tenure
from cvo.payload.release import Release
from cvo.status import history, spec
from cvo.status.clusterversion import Complaint, Remarks, Target, named
from cvo.sync import gates
from cvo.sync.acceptance import judge
from cvo.sync.survey import Survey, survey
from cvo.sync.upgradeable import UpgradeableSources


@dataclass(frozen=True, slots=True)
class Decision:
    remarks: Remarks
    survey: Survey | None = None
    """None to apply nothing."""
    target: Target | None = None


class Decider:
    def __init__(self, engine: Engine, own: Release, sources: UpgradeableSources) -> None:
        self._engine, self._own, self._sources = engine, own, sources
        self._choices = replace(engine.settings.choices, capabilities=None)

    async def decide(self, tenure: Tenure | None) -> Decision:
        engine, own, live = self._engine, self._own, self._engine.reporter.live
        remarks, force = Remarks(live["metadata"]["generation"]), engine.settings.engine.force
        found = await survey(
            engine.client, engine.discovery, self._choices, own, tenure.payload if tenure else None, live
        )
        entries = _history(found)
        objection = why_not_own(entries, own.version, own.image, force=force)
        request = spec.request(live)
        if (
            request
            and found.history
            and history.is_completed(entries[0])
            and request.image == entries[0].get("image")
        ):
            request = None  # It has been met, and does not hold the cluster there.
        if request and found.history:
            if request.image != own.image:
                objection = None if found.is_head else "spec.desiredUpdate asks for another"
                if not history.describes(entries[0], request.version or entries[0]["version"], request.image):
                    remarks = replace(remarks, refusal=_cannot_retrieve(request))
            elif request.version in ("", own.version):
                objection, force = None, request.force
            else:
                remarks = replace(remarks, refusal=_other_version(request, own.version))
        if not objection:
            async with watching(engine.client, gates.KEEP) as watches:
                verdict = await judge(watches, found, self._sources, force=force)
            if not verdict.refused:
                return Decision(remarks, found, verdict.target)
            remarks, objection = replace(remarks, refusal=verdict.refusal), "its preconditions fail"
        return Decision(replace(remarks, fault=_no_payload(entries, own, objection)))


def _history(found: Survey) -> list[Json]:
    """The journal still knows the release of a cluster whose ClusterVersion was deleted."""
    plan = found.journal.plan
    return found.history or ([{"version": plan.stored.get("version"), "image": plan.image}] if plan else [])


def _cannot_retrieve(request: spec.Request) -> Complaint:
    failure = "this operator has only the payload that it was started with"
    return Complaint("RetrievePayload", f"Retrieving payload failed {named(*request[:2])} failure={failure}")


def _other_version(request: spec.Request, actual: str) -> Complaint:
    failure = f"release image version {actual} does not match the expected upstream version {request.version}"
    return Complaint(
        "VerifyPayloadVersion", f"Verifying payload failed {named(*request[:2])} failure={failure}"
    )


def _no_payload(entries: list[Json], own: Release, objection: str) -> Complaint:
    head = entries[0] if entries else {}
    return Complaint(
        "PayloadUnavailable",
        f"Nothing is being applied. This operator lacks the payload of the cluster's release "
        f"{named(head.get('version', ''), head.get('image', ''))}, and does not apply its own, "
        f"{named(own.version, own.image)}, since {objection}.",
    )
