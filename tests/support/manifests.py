"""Small manifests, and releases made of them."""

import json
from pathlib import Path

from cvo.payload.exclusion_rules import Selection
from cvo.payload.release import load_release
from cvo.payload.selected_payload import select

CREATE_ONLY = {"release.openshift.io/create-only": "true"}
DELETE = {"release.openshift.io/delete": "true"}
RECREATE = {"cvo/recreate": "true"}


def manifest(api_version, kind, name, ns=None, annotations=None, labels=None, **fields):
    metadata = {"name": name, "namespace": ns, "annotations": annotations, "labels": labels}
    metadata = {key: value for key, value in metadata.items() if value}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


def namespace(name, **fields):
    return manifest("v1", "Namespace", name, **fields)


def config_map(name, ns="default", **fields):
    return manifest("v1", "ConfigMap", name, ns, **fields)


def secret(name, ns, **fields):
    return manifest("v1", "Secret", name, ns, **fields)


def service(name, ns, ports, **fields):
    return manifest("v1", "Service", name, ns, spec={"ports": ports}, **fields)


def claim(name, ns, **fields):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    return manifest("v1", "PersistentVolumeClaim", name, ns, spec=spec, **fields)


def owned(obj, *owners):
    """`owners` are live objects."""
    obj["metadata"]["ownerReferences"] = [
        {key: owner[key] for key in ("apiVersion", "kind")}
        | {key: owner["metadata"][key] for key in ("name", "uid")}
        for owner in owners
    ]
    return obj


def pod_template(name, image, simulate=None, pod=None, **container):
    return {
        "metadata": {"labels": {"app": name}, "annotations": {"cvo/simulate": simulate} if simulate else {}},
        "spec": {"containers": [{"name": "main", "image": image, **container}], **(pod or {})},
    }


def workload(kind, name, ns, image="app.invalid/app:1", spec=None, annotations=None, **template):
    base = {"selector": {"matchLabels": {"app": name}}, "template": pod_template(name, image, **template)}
    return manifest("apps/v1", kind, name, ns, annotations, spec=base | (spec or {}))


def deployment(name, ns="default", *args, **fields):
    return workload("Deployment", name, ns, *args, **fields)


def job(name, ns="default", image="app.invalid/job:1", spec=None, annotations=None, **template):
    pods = pod_template(name, image, pod={"restartPolicy": "Never"}, **template)
    spec = {"backoffLimit": 0, "template": pods} | (spec or {})
    return manifest("batch/v1", "Job", name, ns, annotations, spec=spec)


def operator(name, version, **operands):
    versions = [{"name": key, "version": text} for key, text in ({"operator": version} | operands).items()]
    status = {"versions": versions} if version else {}
    return manifest("config.openshift.io/v1", "ClusterOperator", name, spec={}, status=status)


def crd(group, spec=None, versions=("v1",), kind="Widget", scope="Namespaced", **fields):
    """`spec` is the schema of the objects' spec. The last of `versions` is stored."""
    spec = spec or {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    schema = {"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}}
    definition = {
        "group": group,
        "scope": scope,
        "names": {"kind": kind, "plural": f"{kind.lower()}s"},
        "versions": [
            {"name": name, "served": True, "storage": name == versions[-1], "schema": schema}
            for name in versions
        ],
    }
    name = f"{kind.lower()}s.{group}"
    return manifest("apiextensions.k8s.io/v1", "CustomResourceDefinition", name, spec=definition, **fields)


def widget(group, ns, spec=None, version="v1", **fields):
    return manifest(f"{group}/{version}", "Widget", "one", ns, spec=spec or {}, **fields)


def write_files(folder: Path, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def metadata(version, **fields):
    return json.dumps({"kind": "cincinnati-metadata-v0", "version": version, **fields})


def write_release(folder: Path, version, files, **fields):
    """A key such as `10_ant` becomes the file 0000_10_ant_x.yaml. A key with a dot is the file's name."""
    texts = {"release-metadata": metadata(version, **fields)}
    for key, objects in files.items():
        documents = objects if isinstance(objects, list) else [objects]
        name = key if "." in key else f"0000_{key}_x.yaml"
        texts[name] = "\n".join(json.dumps(document, ensure_ascii=False) for document in documents)
    return write_files(folder, texts)


def payload_of(folder, **selection):
    return select(load_release(folder), Selection(**selection))


def reporting_crd(group, fields=("conditions",), subresource=True, **options):
    """A CRD whose status declares those fields, and keeps any other."""
    definition = crd(group, **options)
    anything = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    types = {"conditions": {"type": "array", "items": anything}}
    status = anything | {"properties": {name: types.get(name, {"type": "string"}) for name in fields}}
    version = definition["spec"]["versions"][0]
    version["schema"]["openAPIV3Schema"]["properties"]["status"] = status
    version["subresources"] = {"status": {}} if subresource else {}
    return definition


def ready(status=True, reason="AsTested", message="", **more):
    """A status with one condition."""
    return {
        "conditions": [{"type": "Ready", "status": str(status), "reason": reason, "message": message, **more}]
    }


def storage_class(name, mode="Immediate"):
    return manifest(
        "storage.k8s.io/v1", "StorageClass", name, provisioner="example.com/disk", volumeBindingMode=mode
    )


def claim_of(storage_class_name, name, ns):
    body = claim(name, ns)
    body["spec"]["storageClassName"] = storage_class_name
    return body


def using_claim(name):
    """The part of a pod's spec that names a claim."""
    return {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": name}}]}


def webhook_for_secrets(ns):
    """It is called for the Secrets of that namespace, at the Service `checker`."""
    hook = {
        "name": "check.example.com",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": {"service": {"namespace": ns, "name": "checker"}},
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": ns}},
        "rules": [{"apiGroups": [""], "apiVersions": ["*"], "operations": ["*"], "resources": ["secrets"]}],
    }
    return manifest("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", ns, webhooks=[hook])
