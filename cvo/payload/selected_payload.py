"""Chooses a release's contents for one cluster, giving the Payload that is planned and applied."""

import base64
import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from cvo.errors import UsageError
from cvo.objects import CRD, Json
from cvo.payload import capabilities, exclusion_rules, hooks
from cvo.payload.capabilities import Capabilities
from cvo.payload.exclusion_rules import Selection
from cvo.payload.kinds import Definition, is_built_in_and_namespaced
from cvo.payload.manifests import Manifest
from cvo.payload.release import CONTENT_IMAGE, LoadedRelease
from cvo.payload.task import Task


@dataclass(frozen=True, slots=True)
class Payload:
    release: LoadedRelease
    selection: Selection
    capabilities: Capabilities
    tasks: tuple[Task, ...]
    included: tuple[Manifest, ...]
    """The manifest of each task."""
    excluded: tuple[tuple[Manifest, str], ...]
    version_hash: str
    release_id: str
    """Differs with the version, the image or any manifest, but not with what a cluster selects."""
    warnings: tuple[str, ...]

    def manifest(self, task: Task) -> Manifest:
        return self.included[task.index - 1]

    def body(self, task: Task) -> Json:
        return self.manifest(task).body()


def select(release: LoadedRelease, selection: Selection) -> Payload:
    major = int(release.version.partition(".")[0])
    by_profile = any(exclusion_rules.profiles(manifest) for manifest in release.manifests)
    verdicts = [(m, exclusion_rules.why_excluded(m, selection, major, by_profile)) for m in release.manifests]
    included = _with_namespaces([manifest for manifest, why in verdicts if not why], selection)
    if not included:
        raise _nothing_included(release, verdicts[0])

    in_use = selection.enabled_before.union(
        *(capabilities.required(m.annotations) for m in included if m.identity in selection.admitted_before)
    )
    resolved = capabilities.resolve(selection.capabilities, in_use, selection.feature_gates)
    tasks: list[Task] = []
    for index, manifest in enumerate(included, 1):
        disabled = exclusion_rules.why_disabled(manifest, resolved.enabled)
        skip = disabled or exclusion_rules.why_unmanaged(manifest.identity, selection)
        tasks.append(Task.of(manifest, index, len(included), skip, bool(disabled)))
    _check_unmanaged(selection, release, included)

    return Payload(
        release,
        selection,
        resolved,
        tuple(tasks),
        tuple(included),
        excluded=tuple((manifest, why) for manifest, why in verdicts if why),
        version_hash=_version_hash(included),
        warnings=(*release.warnings, *_warnings(release, included, by_profile), *_skipped_hooks(verdicts)),
        release_id=_release_id(release),
    )


def _with_namespaces(manifests: list[Manifest], selection: Selection) -> list[Manifest]:
    """Fills in omitted namespaces, for the kinds that are known to need one."""
    omitted = {m.identity.type for m in manifests if not m.identity.namespace}
    groups = {kind.group for kind in omitted}
    namespaced = {kind for kind in omitted if is_built_in_and_namespaced(kind)} | selection.namespaced
    for manifest in manifests:
        identity = manifest.identity
        if identity.type == CRD and not manifest.deletes and identity.name.partition(".")[2] in groups:
            definition = Definition.of(manifest.body())
            (namespaced.add if definition.namespaced else namespaced.discard)(definition.kind)
    return [
        replace(m, identity=m.identity._replace(namespace=selection.namespace))
        if not m.identity.namespace and m.identity.type in namespaced
        else m
        for m in manifests
    ]


def _check_unmanaged(selection: Selection, release: LoadedRelease, included: list[Manifest]) -> None:
    """A mistyped name would leave managed the very object that the user means to protect."""
    identities = {manifest.identity for manifest in (*release.manifests, *included)}
    for item in selection.unmanaged:
        if not any(item.matches(identity) for identity in identities):
            alike = sorted({m.identity.ref for m in included if m.identity.name == item.name})
            raise UsageError(
                f"--unmanaged {item} matches no manifest of the payload",
                f"Manifests of that name: {', '.join(alike)}." if alike else "`cvo plan` lists them all.",
            )


def _version_hash(manifests: Iterable[Manifest]) -> str:
    digest = hashlib.sha256()
    for manifest in manifests:
        digest.update(manifest.identity.namespace.encode() + manifest.encoded)
    return base64.urlsafe_b64encode(digest.digest()[:8]).decode()


def _release_id(release: LoadedRelease) -> str:
    digest = hashlib.sha256(f"{release.version} {release.image}".encode())
    if not release.image.startswith(CONTENT_IMAGE):  # Such a name is a digest of the manifests already.
        for manifest in release.manifests:
            digest.update(manifest.encoded)
    return digest.hexdigest()[:16]


def _warnings(release: LoadedRelease, included: list[Manifest], by_profile: bool) -> Iterator[str]:
    if by_profile and (unnamed := [m for m in release.manifests if not exclusion_rules.profiles(m)]):
        listed = ", ".join(manifest.source for manifest in unnamed[:3]) + (" and more" if unnamed[3:] else "")
        subject = f"{len(unnamed)} manifests name" if unnamed[1:] else "1 manifest names"
        yield (
            f"{subject} no profile while others do, so they are left out: {listed}. "
            f'Annotate them {exclusion_rules.PROFILE_PREFIX}PROFILE: "true"'
        )
    for manifest in included:
        if manifest.identity == exclusion_rules.UPSTREAM_OPERATOR:
            yield f"{manifest.source}: skipping {manifest.identity}, which would be a second writer"
        if unknown := capabilities.required(manifest.annotations) - capabilities.ALL:
            yield f'{manifest.source}: skipping {manifest.identity}: unknown capability "{min(unknown)}"'


def _skipped_hooks(verdicts: list[tuple[Manifest, str | None]]) -> Iterator[str]:
    for manifest, why in verdicts:
        if why and why == hooks.why_skipped(manifest.annotations):
            yield f"{manifest.source}: skipping {manifest.identity}: {why}"


def _nothing_included(release: LoadedRelease, first: tuple[Manifest, str | None]) -> UsageError:
    named = sorted({name for manifest in release.manifests for name in exclusion_rules.profiles(manifest)})
    return UsageError(
        f"every manifest of {release.source} is left out; the first, {first[0].source}, because {first[1]}",
        f"The release's profiles, for --profile: {', '.join(named)}." if named else "",
    )
