"""The releases of the incidents, and what their clusters hold beforehand."""

import sys
from pathlib import Path

from cvo.testing import Release

HERE = Path(__file__).parent


def thing(api_version, kind, name, namespace=None, labels=None, **fields):
    metadata = {"name": name, "namespace": namespace, "labels": labels}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


def operator(name, mended):
    """The manifests of one operator, in a namespace of its name. It may mount the ConfigMap `trusted-ca`."""
    env = {
        "MENDED": "yes" if mended else "",
        "PYTHONPATH": str(HERE.parent / "operator"),
        "RELEASE_VERSION": "0.0.1-snapshot",
        "OPERATOR_IMAGE": "incidents.invalid/operator",
        "OPERAND_IMAGE": "incidents.invalid/operand",
        "POD_NAMESPACE": name,
        "CA_BUNDLE": "/etc/trusted-ca/ca-bundle.crt",
    }
    pod_name = {"name": "POD_NAME", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}
    container = {
        "name": "operator",
        "image": "incidents.invalid/operator",
        "args": [f"--component={name}"],
        "env": [pod_name, *({"name": key, "value": value} for key, value in env.items())],
        "volumeMounts": [{"name": "ca", "mountPath": "/etc/trusted-ca"}],
    }
    pod = {"containers": [container], "volumes": [{"name": "ca", "configMap": {"name": "trusted-ca"}}]}
    labels = {"app": "operator"}
    rollout = {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}}
    admin = {
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"},
        "subjects": [{"kind": "ServiceAccount", "name": "default", "namespace": name}],
    }
    versions = [{"name": "operator", "version": "0.0.1-snapshot"}]
    return [
        thing("v1", "Namespace", name),
        thing("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", name, **admin),
        thing("v1", "ConfigMap", "trusted-ca", name, {"config.openshift.io/inject-trusted-cabundle": "true"}),
        thing("apps/v1", "Deployment", "operator", name, spec=rollout),
        thing("config.openshift.io/v1", "ClusterOperator", name, status={"versions": versions}),
    ]


def releases_for(cluster, levels, mended=False, last=()):
    """1.0.0 and 1.1.0, with operators at the given run levels, and the objects `last` after them all."""
    cluster.run("incidents.invalid/operator", [sys.executable, HERE / "operators.py"])
    releases = [Release.from_objects(last, version, name="last", level=90) for version in ("1.0.0", "1.1.0")]
    for name, level in levels.items():
        releases = [r.with_objects(operator(name, mended), name=name, level=level) for r in releases]
    return releases


_NODES = [{"name": f"master-{number}", "reads": reads} for number, reads in enumerate((2, 3, 3))]
POOL = thing("machineconfiguration.openshift.io/v1", "MachineConfigPool", "master", spec={"nodes": _NODES})
WORKER = thing("v1", "Node", "worker-0", labels={"pool": "worker"})
MONITOR = thing("monitoring.coreos.com/v1", "ServiceMonitor", "ingress", "ingress")
