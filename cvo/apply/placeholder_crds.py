"""Placeholders for the namespaces and CRDs that a release uses but nothing defines. See --stand-ins."""

import re

from cvo.kube.by_name import read_metadata
from cvo.kube.client import Client
from cvo.kube.discovery import Discovery
from cvo.kube.informer import without_schemas
from cvo.kube.resources import CRDS, NAMESPACES
from cvo.objects import Json, Kind, dig
from cvo.payload.kinds import Definition
from cvo.payload.task import Task
from cvo.plan.dependencies import is_namespaced
from cvo.plan.model import Plan

LABEL = "cvo/stand-in"
# A chart often leaves the namespace of these to Helm.
_NAMESPACED = {
    *(Kind("cert-manager.io", name) for name in ("Certificate", "Issuer")),
    *(Kind("monitoring.coreos.com", name) for name in ("PodMonitor", "PrometheusRule", "ServiceMonitor")),
}


def is_placeholder(obj: Json) -> bool:
    return bool(dig(obj, "metadata", "labels", LABEL) == "true")


async def needed(client: Client, discovery: Discovery, plan: Plan) -> list[Json]:
    """The placeholders to create."""
    by_kind: dict[Kind, list[Task]] = {}
    for task in plan.applied:
        by_kind.setdefault(task.type, []).append(task)
    live: dict[Kind, Json] = {}
    async for page in client.pages(CRDS):
        for crd in page["items"]:
            if (kind := Definition.of(crd).kind) in by_kind:
                live[kind] = without_schemas(crd)
    placeholders, used = [], set()
    for kind, tasks in by_kind.items():
        if (known := is_namespaced(plan, kind)) is not None:
            namespaced = known
        elif kind in live:
            namespaced = Definition.of(live[kind]).namespaced
            if is_placeholder(live[kind]) and not _versions(tasks) <= set(Definition.of(live[kind]).versions):
                placeholders.append(crd_for(kind, _versions(tasks), namespaced, live[kind]))
        elif resource := await discovery.find(tasks[0].api_version, kind.name):
            namespaced = resource.namespaced
        else:
            namespaced = kind in _NAMESPACED or any(task.namespace for task in tasks)
            placeholders.append(crd_for(kind, _versions(tasks), namespaced))
        if namespaced:
            used |= {task.namespace for task in tasks}
    wanted = {("", name) for name in used - set(plan.namespaces) - {""}}
    missing = sorted(name for _, name in wanted - (await read_metadata(client, NAMESPACES, wanted)).keys())
    return placeholders + [NAMESPACES.new(name, labels={LABEL: "true"}) for name in missing]


def _versions(tasks: list[Task]) -> set[str]:
    return {task.api_version.rpartition("/")[2] for task in tasks}


def plural(kind: str) -> str:
    name = kind.lower()
    if re.search(r"[^aeiou]y$", name):
        return name[:-1] + "ies"
    if re.search(r"(ss|us|ns|x|ch|sh)$", name):
        return name + "es"
    return name if name.endswith("s") else name + "s"


def crd_for(kind: Kind, versions: set[str], namespaced: bool, earlier: Json | None = None) -> Json:
    kept = Definition.of(earlier).versions if earlier else ()
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    protected = f".{kind.group}".endswith((".k8s.io", ".kubernetes.io"))
    annotations = {"api-approved.kubernetes.io": "unapproved, a stand-in"} if protected else {}
    return CRDS.new(f"{plural(kind.name)}.{kind.group}", labels={LABEL: "true"}, annotations=annotations) | {
        "spec": {
            "group": kind.group,
            "names": {"kind": kind.name, "plural": plural(kind.name)},
            "scope": "Namespaced" if namespaced else "Cluster",
            "versions": [
                {
                    "name": name,
                    "served": True,
                    "storage": not index,
                    "schema": schema,
                    "subresources": {"status": {}},
                }
                for index, name in enumerate((*kept, *sorted(versions.difference(kept))))
            ],
        }
    }


def conflicting(real: Json, crds: list[Json]) -> Json | None:
    """The placeholder that the real CRD cannot simply be applied over."""
    wanted = Definition.of(real)
    for crd in filter(is_placeholder, crds):
        have = Definition.of(crd)
        has_same_shape = (have.plural, have.namespaced) == (wanted.plural, wanted.namespaced)
        if have.kind == wanted.kind and not (has_same_shape and set(have.versions) <= set(wanted.versions)):
            return crd
    return None


def reshaped(real: Json) -> Json:
    """A placeholder that the real CRD can be applied over."""
    wanted = Definition.of(real)
    crd = crd_for(wanted.kind, {version["name"] for version in real["spec"]["versions"]}, wanted.namespaced)
    stored = next(version["name"] for version in real["spec"]["versions"] if version.get("storage"))
    for version in crd["spec"]["versions"]:
        version["storage"] = version["name"] == stored
    crd["metadata"]["name"], crd["spec"]["names"] = real["metadata"]["name"], real["spec"]["names"]
    return crd
