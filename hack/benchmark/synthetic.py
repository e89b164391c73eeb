"""The synthetic release: 24 components of 18 manifests, in 8 run levels, one of which holds 14 components."""

import json
from pathlib import Path
from typing import Any

import yaml

LEVELS = (10, 20, 20, 30, 30, 40, 40, *[50] * 14, 60, 70, 80)
Json = dict[str, Any]


def write(folder: Path, version: str, *, scale: int = 1, marked: bool = False) -> Path:
    """One file for each manifest. Versions differ in one ConfigMap and the Deployment of each component.

    In a `marked` release each component's first manifest differs too, so that it shows in an audit log.
    """
    folder.mkdir()
    metadata = {"kind": "cincinnati-metadata-v0", "version": version}
    (folder / "release-metadata").write_text(json.dumps(metadata))
    for number, level in enumerate(LEVELS * scale):
        name = component_name(number)
        manifests = _component(name, version)
        if marked:
            manifests[0]["metadata"]["labels"] = {"version": version}
        for index, manifest in enumerate(manifests):
            file = f"0000_{level}_{name}_{index:02}_{manifest['kind'].lower()}.yaml"
            (folder / file).write_text(yaml.safe_dump(json.loads(json.dumps(manifest))))
    return folder


def component_name(number: int) -> str:
    return f"component-{number:02}"


def _component(name: str, version: str) -> list[Json]:
    def anywhere(api_version: str, kind: str, title: str = name, **fields: Any) -> Json:
        return {"apiVersion": api_version, "kind": kind, "metadata": {"name": title}, **fields}

    def inside(api_version: str, kind: str, title: str = name, **fields: Any) -> Json:
        return anywhere(api_version, kind, **fields) | {"metadata": {"name": title, "namespace": name}}

    def binding(kind: str) -> Json:
        subject = {"kind": "ServiceAccount", "name": name, "namespace": name}
        return {"roleRef": {"apiGroup": rbac_group, "kind": kind, "name": name}, "subjects": [subject]}

    rbac_group, labels, group = "rbac.authorization.k8s.io", {"app": name}, f"{name}.example.com"
    rbac = f"{rbac_group}/v1"
    rules = [{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get", "list", "watch"]}]
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    definition = {
        "group": group,
        "scope": "Cluster",
        "names": {"kind": "Config", "plural": "configs"},
        "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
    }
    pod = {"serviceAccountName": name, "containers": [{"name": "main", "image": f"op.invalid/op:{version}"}]}
    rollout = {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}}
    versions = [{"name": "operator", "version": version}]
    return [
        anywhere("v1", "Namespace"),
        anywhere("apiextensions.k8s.io/v1", "CustomResourceDefinition", f"configs.{group}", spec=definition),
        inside("v1", "ServiceAccount"),
        anywhere(rbac, "ClusterRole", rules=rules),
        anywhere(rbac, "ClusterRoleBinding", **binding("ClusterRole")),
        inside(rbac, "Role", rules=rules),
        inside(rbac, "RoleBinding", **binding("Role")),
        inside("v1", "Secret", stringData={"token": "not a secret"}),
        inside("v1", "Service", spec={"selector": labels, "ports": [{"port": 443}]}),
        *(inside("v1", "ConfigMap", f"fixed-{n}", data={"text": "setting\n" * 50}) for n in range(6)),
        inside("v1", "ConfigMap", data={"version": version}),
        inside("apps/v1", "Deployment", spec=rollout),
        anywhere("config.openshift.io/v1", "ClusterOperator", spec={}, status={"versions": versions}),
    ]
