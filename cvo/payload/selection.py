"""Chooses a release's contents for one cluster, giving the Payload that is planned and applied."""

import base64
import hashlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

from cvo.errors import UsageError
from cvo.objects import CRD, NAMESPACE, Kind
from cvo.payload import capabilities, inclusion
from cvo.payload.capabilities import Capabilities
from cvo.payload.inclusion import Selection
from cvo.payload.kinds import Definition, is_built_in_and_namespaced
from cvo.payload.manifests import Manifest
from cvo.payload.release import LoadedRelease


@dataclass(frozen=True, slots=True, eq=False)
class Task:
    """One manifest, at its place in the payload."""

    index: int
    total: int
    manifest: Manifest
    skip: str | None = None
    """Why it is not applied. A skipped task stays in the total and the graph."""
    disabled: bool = False
    """The reason is a capability."""

    @property
    def applies(self) -> bool:
        return not self.skip and not self.manifest.deletes

    def __str__(self) -> str:
        return f"{self.manifest.identity} ({self.index} of {self.total})"


@dataclass(frozen=True, slots=True)
class Payload:
    release: LoadedRelease
    selection: Selection
    capabilities: Capabilities
    tasks: tuple[Task, ...]
    excluded: tuple[tuple[Manifest, str], ...]
    version_hash: str
    warnings: tuple[str, ...]
    namespaces: Mapping[str, Task]
    """The first task that creates each namespace."""
    definitions: Mapping[Kind, tuple[Task, Definition]]
    """The first task that defines each custom kind."""


def select(release: LoadedRelease, selection: Selection) -> Payload:
    major = int(release.version.partition(".")[0])
    by_profile = any(inclusion.profiles(manifest) for manifest in release.manifests)
    verdicts = [(m, inclusion.why_excluded(m, selection, major, by_profile)) for m in release.manifests]
    included = _with_namespaces([manifest for manifest, why in verdicts if not why], selection)
    if not included:
        raise _nothing_included(release, verdicts[0])

    in_use = selection.enabled_before.union(
        *(capabilities.required(m.annotations) for m in included if m.identity in selection.admitted_before)
    )
    resolved = capabilities.resolve(selection.capabilities, in_use, selection.feature_gates)
    tasks: list[Task] = []
    for index, manifest in enumerate(included, 1):
        disabled = inclusion.why_disabled(manifest, resolved.enabled)
        skip = disabled or inclusion.why_unmanaged(manifest.identity, selection)
        tasks.append(Task(index, len(included), manifest, skip, bool(disabled)))
    _check_unmanaged(selection, release, included)

    last_first = [task for task in reversed(tasks) if task.applies]
    crds = [(t, Definition.of(t.manifest.body())) for t in last_first if t.manifest.identity.type == CRD]
    return Payload(
        release,
        selection,
        resolved,
        tuple(tasks),
        excluded=tuple((manifest, why) for manifest, why in verdicts if why),
        version_hash=_version_hash(included),
        warnings=(*release.warnings, *_warnings(release, included, by_profile)),
        namespaces={t.manifest.identity.name: t for t in last_first if t.manifest.identity.type == NAMESPACE},
        definitions={definition.kind: (task, definition) for task, definition in crds},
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


def _warnings(release: LoadedRelease, included: list[Manifest], by_profile: bool) -> Iterator[str]:
    if by_profile and (unnamed := [m for m in release.manifests if not inclusion.profiles(m)]):
        listed = ", ".join(manifest.source for manifest in unnamed[:3]) + (" and more" if unnamed[3:] else "")
        subject = f"{len(unnamed)} manifests name" if unnamed[1:] else "1 manifest names"
        yield (
            f"{subject} no profile while others do, so they are left out: {listed}. "
            f'Annotate them {inclusion.PROFILE_PREFIX}PROFILE: "true"'
        )
    for manifest in included:
        if manifest.identity == inclusion.UPSTREAM_OPERATOR:
            yield f"{manifest.source}: skipping {manifest.identity}, which would be a second writer"
        if unknown := capabilities.required(manifest.annotations) - capabilities.ALL:
            yield f'{manifest.source}: skipping {manifest.identity}: unknown capability "{min(unknown)}"'


def _nothing_included(release: LoadedRelease, first: tuple[Manifest, str | None]) -> UsageError:
    named = sorted({name for manifest in release.manifests for name in inclusion.profiles(manifest)})
    return UsageError(
        f"every manifest of {release.source} is left out; the first, {first[0].source}, because {first[1]}",
        f"The release's profiles, for --profile: {', '.join(named)}." if named else "",
    )
