"""The rules that exclude a manifest. Each returns its reason, or None to include the manifest."""

from collections.abc import Callable
from dataclasses import dataclass, field

from cvo.errors import UsageError
from cvo.objects import CRD, Identity, Json, Kind
from cvo.payload import capabilities, hooks
from cvo.payload.manifests import Manifest
from cvo.payload.release import DEFAULT_PROFILE
from cvo.text import comma_separated

PROFILE_PREFIX = "include.release.openshift.io/"
FEATURE_SETS = ("Default", "TechPreviewNoUpgrade", "DevPreviewNoUpgrade", "CustomNoUpgrade", "OKD")
UPSTREAM_OPERATOR = Identity("apps", "Deployment", "openshift-cluster-version", "cluster-version-operator")

EXCLUDE_PREFIX = "exclude.release.openshift.io/"
FEATURE_SET = "release.openshift.io/feature-set"
FEATURE_GATE = "release.openshift.io/feature-gate"
MAJOR_VERSION = "release.openshift.io/major-version"
_MAY_NAME_MAJOR = (CRD, Kind("config.openshift.io", "FeatureGate"))


@dataclass(frozen=True, slots=True)
class Unmanaged:
    """One `--unmanaged KIND/NS/NAME`. The kind is in any case, and may carry `.group`."""

    kind: str
    namespace: str
    name: str

    @classmethod
    def parse(cls, text: str) -> "Unmanaged":
        kind, *place = text.split("/")
        if not kind or len(place) not in (1, 2) or not place[-1]:
            raise UsageError(f'--unmanaged "{text}" must read KIND/NAMESPACE/NAME, or KIND/NAME')
        return cls(kind.lower(), place[0] if len(place) == 2 else "", place[-1])

    def matches(self, identity: Identity) -> bool:
        kinds = (identity.kind.lower(), f"{identity.kind.lower()}.{identity.group}")
        return (
            self.kind in kinds and self.name == identity.name and identity.namespace in ("", self.namespace)
        )

    def __str__(self) -> str:
        return "/".join(filter(None, (self.kind, self.namespace, self.name)))


@dataclass(frozen=True, slots=True)
class Selection:
    """The settings that select a release's contents, from flags and from the cluster."""

    profile: str = DEFAULT_PROFILE
    exclude: str = ""
    feature_set: str = "Default"
    feature_gates: frozenset[str] = frozenset()
    capabilities: Json | None = None
    """The ClusterVersion's `spec.capabilities`."""
    overrides: tuple[Json, ...] = ()
    """The ClusterVersion's `spec.overrides`."""
    unmanaged: tuple[Unmanaged, ...] = ()
    enabled_before: frozenset[str] = frozenset()
    admitted_before: frozenset[Identity] = frozenset()
    """What the previous release's capability and feature gate rules included."""
    namespace: str = "default"
    namespaced: frozenset[Kind] = field(default_factory=frozenset)
    """Kinds that the cluster says are namespaced, beyond Kubernetes's own and the release's."""
    cluster_scoped: frozenset[Kind] = field(default_factory=frozenset)
    """And those that it says are not."""


def profiles(manifest: Manifest) -> list[str]:
    return [
        key.removeprefix(PROFILE_PREFIX) for key in manifest.annotations if key.startswith(PROFILE_PREFIX)
    ]


def why_excluded(manifest: Manifest, selection: Selection, major: int, by_profile: bool) -> str | None:
    """An excluded manifest is no part of the payload: not of its total, its graph or its hash."""
    annotations = manifest.annotations
    if manifest.left_out:
        return manifest.left_out
    if selection.exclude and annotations.get(EXCLUDE_PREFIX + selection.exclude) == "true":
        return f"it is marked {EXCLUDE_PREFIX}{selection.exclude}"
    if by_profile and annotations.get(PROFILE_PREFIX + selection.profile) != "true":
        return f"it is not in the profile {selection.profile}"
    if FEATURE_SET in annotations and FEATURE_GATE in annotations:
        return "it names both a feature set and a feature gate"
    rules: dict[str, Callable[[str], str | None]] = {
        FEATURE_SET: lambda text: _feature_set(text, selection.feature_set),
        FEATURE_GATE: lambda text: _feature_gates(text, selection.feature_gates),
        MAJOR_VERSION: lambda text: _major_version(text, major, manifest.identity.type),
    }
    reasons = (rule(annotations[key]) for key, rule in rules.items() if key in annotations)
    return next(filter(None, reasons), None) or (None if manifest.hook else hooks.why_skipped(annotations))


def _feature_set(text: str, active: str) -> str | None:
    named = text.split(",")
    if unknown := [name for name in named if name not in FEATURE_SETS]:
        return f'it names the unknown feature set "{unknown[0]}"'
    return None if active in named else f"it is for the feature set {text}, not {active}"


def _feature_gates(text: str, enabled: frozenset[str]) -> str | None:
    for item in comma_separated(text):
        gate, wanted = item.removeprefix("-"), not item.startswith("-")
        if (gate in enabled) != wanted:
            return f"it needs the feature gate {gate} {'on' if wanted else 'off'}"
    return None


def _major_version(text: str, major: int, kind: Kind) -> str | None:
    if problem := major_version_problem(text, kind):
        return problem
    admitted, rejected = _majors(text)
    if major in rejected or (admitted and major not in admitted):
        return f"it is for the major version {text}, not {major}"
    return None


def major_version_problem(text: str, kind: Kind) -> str | None:
    """Why the annotation leaves its manifest out of every major version."""
    if kind not in _MAY_NAME_MAJOR:
        return f"only a CustomResourceDefinition or FeatureGate may carry {MAJOR_VERSION}"
    if not all(
        item.isascii() and item.removeprefix("-").isdigit() and len(item) < 20
        for item in comma_separated(text)
    ):
        return f'its major version "{text}" is not a list of numbers'
    admitted, rejected = _majors(text)
    return f'its major version "{text}" both admits and rejects a version' if admitted & rejected else None


def _majors(text: str) -> tuple[set[int], set[int]]:
    """Those admitted, and those rejected."""
    items = comma_separated(text)
    admitted = {int(item) for item in items if not item.startswith("-")}
    return admitted, {int(item[1:]) for item in items if item.startswith("-")}


def why_disabled(manifest: Manifest, enabled: frozenset[str]) -> str | None:
    missing = capabilities.required(manifest.annotations) - enabled
    return f"disabled capabilities: {', '.join(sorted(missing))}" if missing else None


def why_unmanaged(identity: Identity, selection: Selection) -> str | None:
    if identity == UPSTREAM_OPERATOR:
        return "it would run a second cluster-version operator"
    if any(item.matches(identity) for item in selection.unmanaged):
        return "unmanaged, by --unmanaged"
    for override in selection.overrides:
        named = (override.get("group") or "", override.get("kind"), override.get("name"))
        if named == (identity.group, identity.kind, identity.name) and (
            identity.namespace in ("", override.get("namespace"))
        ):
            return "unmanaged, by the ClusterVersion's spec.overrides" if override.get("unmanaged") else None
    return None
