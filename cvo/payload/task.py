"""A Task is one manifest at its place in a release, without its body. The journal stores it as it is."""

import msgspec

from cvo.objects import CLUSTER_OPERATOR, CRD, JOB, POD, Identity, Json, Kind, versions_of
from cvo.payload.health_rules import HealthRule
from cvo.payload.hooks import Hook
from cvo.payload.kinds import Definition
from cvo.payload.manifests import Manifest


class ManifestInfo(msgspec.Struct, frozen=True, eq=False, kw_only=True, rename="camel"):
    group: str
    kind: str
    namespace: str
    name: str
    api_version: str
    file: str
    level: str | None
    component: str
    delete: bool
    source: str = ""
    """`PATH:LINE`. Early journals lack it."""

    @property
    def identity(self) -> Identity:
        return Identity(self.group, self.kind, self.namespace, self.name)

    @property
    def type(self) -> Kind:
        return Kind(self.group, self.kind)


class Excluded(ManifestInfo, frozen=True, kw_only=True):
    """A manifest that is not for this cluster."""

    why: str

    @classmethod
    def of(cls, manifest: Manifest, why: str) -> "Excluded":
        return cls(**_info(manifest), why=why)


class Task(ManifestInfo, frozen=True, kw_only=True):
    index: int
    total: int
    skip: str | None = None
    """Why it is not applied. A skipped task stays in the total and the graph."""
    disabled: bool = False
    """It is skipped because a capability is disabled."""
    create_only: bool = False
    versions: tuple[tuple[str, str], ...] = ()
    """For a ClusterOperator, each name and version that it must report."""
    defines: Definition | None = None
    """For a CRD."""
    hook: Hook | None = None
    no_wait: bool = False
    require_health: bool = False
    rule: HealthRule | None = None
    made_up: bool = False
    """It has values that its chart made up, and could not make again."""
    recreates: bool = False

    @classmethod
    def of(
        cls, manifest: Manifest, index: int, total: int, skip: str | None = None, disabled: bool = False
    ) -> "Task":
        kind = manifest.identity.type
        return cls(
            **_info(manifest),
            index=index,
            total=total,
            skip=skip,
            disabled=disabled,
            create_only=manifest.create_only,
            versions=tuple(versions_of(manifest.body())) if kind == CLUSTER_OPERATOR else (),
            defines=Definition.of(manifest.body()) if kind == CRD and not manifest.deletes else None,
            hook=manifest.hook,
            no_wait=manifest.no_wait,
            require_health=manifest.require_health,
            rule=manifest.rule,
            made_up=bool(manifest.made_up) or any(field.fill for field in manifest.ignored_fields),
            recreates=manifest.recreates,
        )

    @property
    def applies(self) -> bool:
        return not self.skip and not self.delete

    @property
    def stays(self) -> bool:
        """Its object is kept in place. A hook's is only there for its turn."""
        return self.applies and not self.hook

    @property
    def runs(self) -> bool:
        """It does its work once, and ends."""
        return self.type == JOB or bool(self.hook and self.type == POD)

    def __str__(self) -> str:
        return f"{self.identity} ({self.index} of {self.total})"


def _info(manifest: Manifest) -> Json:
    return manifest.identity._asdict() | {
        "api_version": manifest.api_version,
        "file": manifest.file.name,
        "level": manifest.file.level,
        "component": manifest.file.component,
        "delete": manifest.deletes,
        "source": manifest.source,
    }
