"""Chooses a release's contents for one cluster, giving the Payload that is planned and applied."""

import base64
import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from cvo.errors import UsageError
from cvo.objects import CLUSTER_OPERATOR, CRD, JOB, Identity, Json, Kind
from cvo.payload import capabilities, exclusion_rules, hooks
from cvo.payload.capabilities import Capabilities
from cvo.payload.errors import PayloadError, Problem
from cvo.payload.exclusion_rules import Selection
from cvo.payload.kinds import Definition, is_built_in, is_built_in_and_namespaced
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
    # A profile in one vendor's file says nothing about the other files of a release of components.
    by_profile = not release.components and any(map(exclusion_rules.profiles, release.manifests))
    verdicts = []
    for manifest in release.manifests:
        needs_profile = by_profile or bool(exclusion_rules.profiles(manifest))
        verdicts.append((manifest, exclusion_rules.why_excluded(manifest, selection, major, needs_profile)))
    included = [manifest for manifest, why in verdicts if not why]
    if release.components:
        selection = replace(selection, namespace=release.components.fixed_namespace or selection.namespace)
        included = _placed(included, selection)
        _check_components_are_apart(release, included)
    else:
        included = _with_namespaces(included, selection)
    if not verdicts:
        raise UsageError(f"the payload {release.source} holds no manifests")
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
        version_hash=_version_hash(release, included, selection),
        warnings=(
            *release.warnings,
            *_warnings(release, included, by_profile),
            *(() if release.components else _skipped_hooks(verdicts)),
        ),
        release_id=release_id(release),
    )


def _with_namespaces(manifests: list[Manifest], selection: Selection) -> list[Manifest]:
    """Fills in omitted namespaces, for the kinds that are known to need one."""
    scopes = _scopes({m.identity.type for m in manifests if not m.identity.namespace}, manifests, selection)
    return [
        replace(m, identity=m.identity._replace(namespace=selection.namespace))
        if not m.identity.namespace and scopes.get(m.identity.type)
        else m
        for m in manifests
    ]


def _placed(manifests: list[Manifest], selection: Selection) -> list[Manifest]:
    """The same for components. Charts often give a namespace to a kind that has none, so that goes."""
    scopes = _scopes({m.identity.type for m in manifests}, manifests, selection)

    def namespace(manifest: Manifest) -> str:
        named = manifest.identity.namespace or manifest.file.namespace
        if (is_namespaced := scopes.get(manifest.identity.type)) is None:
            return named
        return named or selection.namespace if is_namespaced else ""

    return [replace(m, identity=m.identity._replace(namespace=namespace(m))) for m in manifests]


def _scopes(kinds: set[Kind], manifests: list[Manifest], selection: Selection) -> dict[Kind, bool]:
    """Whether each kind is namespaced, as far as that is known."""
    groups = {kind.group for kind in kinds}
    scopes = {kind: is_built_in_and_namespaced(kind) for kind in kinds if is_built_in(kind)}
    scopes |= dict.fromkeys(selection.namespaced, True)
    scopes |= dict.fromkeys((CLUSTER_OPERATOR, *selection.cluster_scoped), False)
    for manifest in manifests:
        identity = manifest.identity
        if identity.type == CRD and not manifest.deletes and identity.name.partition(".")[2] in groups:
            definition = Definition.of(manifest.body())
            scopes[definition.kind] = definition.namespaced
    return scopes


def _check_components_are_apart(release: LoadedRelease, included: list[Manifest]) -> None:
    """Each would undo the other's changes."""
    first: dict[Identity, Manifest] = {}
    problems, advice = [], ""
    for manifest in included:
        identity = manifest.identity
        other = manifest if manifest.is_implied else first.setdefault(identity, manifest)
        if other.file.component != manifest.file.component:
            both = f'"{manifest.file.component}" and in "{other.file.component}", at {other.source}'
            problems.append(Problem(manifest.file.path, manifest.line, f"{identity} is both in {both}"))
            advice = advice or f'ignore = [{{ kind = "{identity.kind}", name = "{identity.name}" }}]'
    if problems:
        advice = f"Leave each out of one component. In cvo.toml, write: {advice}"
        raise PayloadError(release.source, problems, advice)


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


def _version_hash(release: LoadedRelease, manifests: Iterable[Manifest], selection: Selection) -> str:
    digest = hashlib.sha256(
        f"{release.components.digest} {selection.namespace}".encode() if release.components else b""
    )
    for manifest in manifests:
        if not release.components:
            digest.update(manifest.identity.namespace.encode() + manifest.encoded)
        elif not manifest.hook and (not manifest.file.chart or manifest.identity.type == JOB):
            # A chart may render otherwise once its objects exist. Only a new Job makes that an update.
            # Hooks do not count, so that a release is the same after a rollback to it.
            digest.update(f"{manifest.identity.kind}/{manifest.identity.name} ".encode())
    return base64.urlsafe_b64encode(digest.digest()[:8]).decode()


def release_id(release: LoadedRelease) -> str:
    digest = hashlib.sha256(f"{release.version} {release.image}".encode())
    if release.components:
        digest.update(release.components.digest.encode())
    elif not release.image.startswith(CONTENT_IMAGE):  # Such a name is a digest of the manifests already.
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
