"""Gathers what the preconditions need from the cluster, and accepts or refuses a release."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from cvo.apply.placeholders import is_placeholder
from cvo.engine import events
from cvo.engine.survey import Survey
from cvo.engine.upgradeable import UpgradeableSources
from cvo.errors import RefusedError
from cvo.kube.client import Client
from cvo.kube.informer import InformerFactory
from cvo.kube.resources import CLUSTER_VERSIONS, CRDS
from cvo.kube.retry import retry_transient
from cvo.objects import Json, dig, holds, mappings
from cvo.payload.selection import Payload
from cvo.plan.graph import Mode
from cvo.registry.manifests import own_architecture
from cvo.state.install import NAME
from cvo.status import preconditions, spec, upgradeable
from cvo.status.clusterversion import Condition, Target, named, refused_status
from cvo.status.preconditions import PreconditionResult
from cvo.times import now


@dataclass(frozen=True, slots=True)
class Verdict:
    target: Target
    """Its accepted risks are all that the preconditions found."""
    refused: bool
    objection: upgradeable.UpgradeBlocker | None
    advice: str = ""

    @property
    def refusal(self) -> Condition:
        target = self.target
        opening = f"Preconditions failed for payload loaded {named(target.version, target.image)}"
        return Condition("PreconditionChecks", f"{opening}: {target.accepted_risks}")


async def judge(
    watches: InformerFactory,
    survey: Survey,
    sources: UpgradeableSources,
    *,
    force: bool,
    requested: bool = False,
) -> Verdict:
    """A release that is `requested` in the spec is also held against the update service's advice."""
    payload, release, live = survey.payload, survey.payload.release, survey.cluster_version
    findings: list[PreconditionResult] = []
    objection = None
    if live and survey.history and not survey.is_head:
        objection = upgradeable.upgrade_blocker(
            live["spec"],
            dig(live, "status", "desired", "version") or "",
            await retry_transient(lambda: sources.read(True)),
            progressing=holds(live, "Progressing"),
        )
        findings += preconditions.check(live, release.version, release.metadata.previous, objection)
        findings += preconditions.recommended(live, release.version) if requested else []
    if payload.definitions and not survey.is_head and survey.mode is not Mode.RECONCILE:
        crds = watches.of(CRDS)
        await crds.settled()
        findings += _dropped_versions(payload, {name: crd for (_, name), crd in crds.objects.items()})
    text = preconditions.describe(findings, forced=force) if findings else ""
    refused = preconditions.blocks(findings) and not force
    if live and requested and not refused:
        text = preconditions.with_accepted_risks(text, live, release.version)
    advice = " ".join(finding.advice for finding in findings if finding.advice)
    return Verdict(replace(_target(payload), accepted_risks=text), refused, objection, advice)


async def accept(client: Client, live: Json, verdict: Verdict, emit: events.Emit) -> Target:
    """Raises RefusedError, after saying so in the status, if a precondition blocks."""
    target = verdict.target
    if not verdict.refused:
        if target.accepted_risks:
            emit(events.Warned(target.accepted_risks))
        await withdraw_request(client, live, target, emit)
        return target

    async def record() -> None:
        if (current := await client.get(CLUSTER_VERSIONS, NAME)) and current.get("status"):
            status = refused_status(current, verdict.refusal, verdict.objection, now())
            await client.replace(CLUSTER_VERSIONS, current | {"status": status}, "status")

    await retry_transient(record)
    raise RefusedError(
        f"{target.version} was refused, and no manifest was applied. {target.accepted_risks}",
        f"{verdict.advice or 'Resolve that.'} Or pass --force to go on regardless, which history records.",
    )


async def withdraw_request(client: Client, live: Json, target: Target, emit: events.Emit) -> None:
    """A request for another release, left in the spec, would have a resident operator go back to that."""
    version, image = (dig(live, "spec", "desiredUpdate", key) for key in ("version", "image"))
    request = spec.request(live)
    image = request.image if request else image
    asked, actual = (image, target.image) if image else (version, target.version)
    if asked and asked != actual:
        await retry_transient(lambda: client.patch(CLUSTER_VERSIONS, live, {"spec": {"desiredUpdate": None}}))
        emit(events.Warned(f"removed spec.desiredUpdate, which asked for {version or image}"))


def _target(payload: Payload) -> Target:
    release = payload.release
    architecture = "Multi" if release.metadata.multi_architecture else own_architecture()
    return Target(
        release.version,
        release.image,
        payload.version_hash,
        payload.capabilities,
        architecture,
        release.metadata.url,
        release.metadata.channels,
    )


def _dropped_versions(payload: Payload, crds: dict[str, Json]) -> Iterator[PreconditionResult]:
    """The server would refuse such a CRD, but only halfway through the update."""
    for task, definition in payload.definitions.values():
        name = task.manifest.identity.name
        stored = set(dig(crds.get(name), "status", "storedVersions") or ())
        if stored <= set(definition.versions) or is_placeholder(crds[name]) or task.manifest.create_only:
            continue
        kept = {version.get("name") for version in mappings(task.manifest.body(), "spec", "versions")}
        if dropped := sorted(stored - kept):
            yield PreconditionResult(
                "CustomResourceStoredVersions",
                "StoredVersionRemoved",
                f"{task.manifest.source} drops {', '.join(dropped)} from {name}, but objects may still be "
                "stored so. Migrate them and update the CRD's status.storedVersions first.",
            )
