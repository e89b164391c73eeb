"""The parts of a generated release, and their manifests. Pure."""

import base64
from dataclasses import dataclass

from tests.support import manifests as m

GROUP = "model.example.com"
LEVELS = (10, 20, 30, 40)
WIDGET_OPERATOR = "widget-operator"
WORKLOADS = ("Deployment", "StatefulSet")
UNNAMED = "version"
NEIGHBOURS = "next-door-"
"""The names of the second release's objects start with this."""
KEEP = {"helm.sh/resource-policy": "keep"}

_ANNOTATIONS = {"recreate": m.RECREATE, "create-only": m.CREATE_ONLY, "delete": m.DELETE, "keep": KEEP}
_TTL = {"short-ttl": 0, "long-ttl": 3600}


@dataclass(frozen=True)
class Part:
    """One object. Its name is unique in a story, whatever its kind.

    Besides the annotations and TTLs above, the traits are:
    `slow`: its pods are unready until the test says otherwise.
    `claims`: it owns a claim, which the garbage collector would take with it.
    `finalizer`: the widget operator puts one on it.
    `address-taken`: a Service that asks for the address of the API server's own.
    """

    kind: str
    name: str
    level: int
    component: str = "a"
    traits: frozenset = frozenset()
    revision: int = 0
    """Changes fields that can be updated."""
    shape: int = 0
    """Changes an immutable field."""

    def __str__(self):
        traits = "".join(f" {trait}" for trait in sorted(self.traits))
        return f"{self.kind} {self.name} (level {self.level}, r{self.revision}.{self.shape}{traits})"

    @property
    def key(self):
        return self.kind, self.name

    @property
    def image(self):
        return f"app.invalid/{self.name}:{self.revision}"

    def has(self, *traits):
        return not self.traits.isdisjoint(traits)

    def manifest(self, ns):
        body = _BODIES[self.kind](self, ns)
        for trait in sorted(self.traits & _ANNOTATIONS.keys()):
            body["metadata"]["annotations"] = body["metadata"].get("annotations", {}) | _ANNOTATIONS[trait]
        return body


@dataclass(frozen=True)
class Release:
    version: str
    parts: tuple
    name: str = UNNAMED

    @property
    def is_neighbour(self):
        return self.version.startswith("2.")

    def part(self, name):
        return next((part for part in self.parts if part.name == name), None)

    def files(self, ns):
        files = {"00_base": [m.namespace(ns), m.crd(GROUP)]}
        for part in self.parts:
            files.setdefault(f"{part.level}_{part.component}", []).append(part.manifest(ns))
        return files


def level_marker(level, revision):
    """It changes in each release and no act touches it, so it shows when its run level began."""
    return Part("ConfigMap", f"level-{level}", level, "marker", revision=revision)


def is_from(release, kind, name):
    """Whether that object can be from this release, or from another version of it."""
    if kind not in _BODIES or name.startswith(("attached-to-", "kube-root-ca")):
        return False
    return name.startswith(NEIGHBOURS) == release.is_neighbour


def _data(part):
    """Each revision also drops a key."""
    return {"value": f"content-{part.revision}-{part.shape}", f"only-in-{part.revision}": "yes"}


def _immutable(part):
    return {"immutable": True} if part.has("recreate") else {}


def _secret(part, ns):
    data = {key: base64.b64encode(f"secret-{text}".encode()).decode() for key, text in _data(part).items()}
    return m.secret(part.name, ns, data=data, **_immutable(part))


def _service(part, ns):
    body = m.service(part.name, ns, [{"name": "main", "port": 8000 + part.revision}])
    body["spec"]["selector"] = {"app": f"revision-{part.revision}"}
    if part.shape:
        body["spec"]["clusterIP"] = "10.96.0.1" if part.has("address-taken") else "None"
    return body


def _workload(part, ns, spec=None):
    simulate = "unready" if part.has("slow") else None
    return m.workload(part.kind, part.name, ns, part.image, spec, simulate=simulate)


def _stateful_set(part, ns):
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    spec = {
        "serviceName": f"shape-{part.shape}",
        "podManagementPolicy": "Parallel",
        "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim}],
        "persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Delete" if part.has("claims") else "Retain"},
    }
    return _workload(part, ns, spec)


def _job(part, ns):
    spec = next(({"ttlSecondsAfterFinished": ttl} for trait, ttl in _TTL.items() if part.has(trait)), None)
    return m.job(part.name, ns, part.image, spec, simulate="unready" if part.has("slow") else None)


def _widget(part, ns):
    spec = _data(part) | {trait: part.has(trait) for trait in ("claims", "finalizer")}
    return m.manifest(f"{GROUP}/v1", "Widget", part.name, ns, spec=spec)


_BODIES = {
    "ConfigMap": lambda part, ns: m.config_map(part.name, ns, data=_data(part), **_immutable(part)),
    "Secret": _secret,
    "Service": _service,
    "Deployment": _workload,
    "StatefulSet": _stateful_set,
    "Job": _job,
    "Widget": _widget,
    "ClusterOperator": lambda part, ns: m.operator(part.name, f"1.0.{part.revision}"),
}
