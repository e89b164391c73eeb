"""The tests' own client of the API server, so that cvo's is not the judge of its own work."""

import base64
import gzip
import json
from pathlib import Path

import requests
import yaml

from tests.support.manifests import config_map, crd, manifest, operator
from tests.support.waiting import eventually

HOME = "openshift-cluster-version"
CLUSTER_VERSION = manifest("config.openshift.io/v1", "ClusterVersion", "version")
LEASE = manifest("coordination.k8s.io/v1", "Lease", "version", HOME)


def journal_part(part):
    return config_map(f"cvo-journal-{part}", HOME)


class Api:
    """Objects are named by their manifests."""

    def __init__(self, kubeconfig: Path, scratch: Path):
        self.kubeconfig = kubeconfig
        config = yaml.safe_load(kubeconfig.read_text())
        details = config["clusters"][0]["cluster"] | config["users"][0]["user"]
        files = []
        for key in ("certificate-authority", "client-certificate", "client-key"):
            (scratch / key).write_bytes(base64.b64decode(details[f"{key}-data"]))
            files.append(str(scratch / key))
        self.server = details["server"]
        self._session = requests.Session()
        self._session.trust_env = False
        self._session.verify, self._session.cert = files[0], tuple(files[1:])
        self.client_certificate = self._session.cert
        self._plurals = {}

    def request(self, method, path, body=None, content_type="application/json", check=True, **params):
        data = None if body is None else json.dumps(body, ensure_ascii=False).encode()
        headers = {"Content-Type": content_type}
        reply = self._session.request(method, self.server + path, params, data, headers, timeout=60)
        assert reply.ok or not check, f"{method} {path}: {reply.text}"
        return reply

    def is_ready(self):
        try:
            return self.request("GET", "/readyz", check=False).ok
        except requests.RequestException:
            return False

    def collection(self, obj):
        version, kind, ns = obj["apiVersion"], obj["kind"], obj["metadata"].get("namespace")
        root = f"/apis/{version}" if "/" in version else f"/api/{version}"

        def discover():
            reply = self.request("GET", root, check=False)
            entries = reply.json()["resources"] if reply.ok else []
            return next((e for e in entries if e["kind"] == kind and "/" not in e["name"]), None)

        if (version, kind) not in self._plurals:
            self._plurals[version, kind] = eventually(discover, lambda: f"{kind} is not served")
        entry = self._plurals[version, kind]
        return root + (f"/namespaces/{ns}" if ns and entry["namespaced"] else "") + f"/{entry['name']}"

    def path(self, obj):
        return f"{self.collection(obj)}/{obj['metadata']['name']}"

    def get(self, obj):
        reply = self.request("GET", self.path(obj), check=False)
        assert reply.status_code in (200, 404), reply.text
        return reply.json() if reply.ok else None

    def list(self, obj, **params):
        return self.request("GET", self.collection(obj), **params).json()["items"]

    def pods(self, ns, **params):
        return self.request("GET", f"/api/v1/namespaces/{ns}/pods", **params).json()["items"]

    def create(self, obj, manager="someone"):
        return self.request("POST", self.collection(obj), obj, fieldManager=manager).json()

    def try_apply(self, obj, manager="someone"):
        """A bare server-side apply, with none of cvo's care."""
        kind = "application/apply-patch+yaml"
        return self.request("PATCH", self.path(obj), obj, kind, False, fieldManager=manager, force="true")

    def apply(self, obj, manager="someone"):
        reply = self.try_apply(obj, manager)
        assert reply.ok, reply.text
        return reply.json()

    def patch(self, obj, changes, subresource="", manager="someone", kind="merge"):
        path = self.path(obj) + (f"/{subresource}" if subresource else "")
        return self.request(
            "PATCH", path, changes, f"application/{kind}-patch+json", fieldManager=manager
        ).json()

    def delete(self, obj):
        reply = self.request("DELETE", self.path(obj), {"propagationPolicy": "Background"}, check=False)
        assert reply.ok or reply.status_code == 404, reply.text

    def requests(self, verb, plural):
        """How many the API server has answered, by its own metrics."""
        wanted = ("apiserver_request_total{", f'resource="{plural}"', f'verb="{verb}"')
        lines = self.request("GET", "/metrics").text.splitlines()
        return sum(int(line.split()[-1]) for line in lines if all(part in line for part in wanted))

    def token(self, name, ns):
        """Of a new service account, which has no rights."""
        account = manifest("v1", "ServiceAccount", name, ns)
        self.apply(account)
        return self.request("POST", f"{self.path(account)}/token", {"spec": {}}).json()["status"]["token"]

    def policy_api(self):
        """The API version of ValidatingAdmissionPolicy."""
        is_beta = self.request("GET", "/version").json()["gitVersion"].startswith("v1.29.")
        return f"admissionregistration.k8s.io/{'v1beta1' if is_beta else 'v1'}"

    def deny(self, name, operation, plural, label):
        """Adds an admission policy against that operation on the core objects with `label`."""
        api = self.policy_api()
        rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": [operation], "resources": [plural]}
        matching = {"resourceRules": [rule], "objectSelector": {"matchLabels": label}}
        validation = {"expression": "false", "message": "it is guarded"}
        policy = {"matchConstraints": matching, "validations": [validation]}
        self.apply(manifest(api, "ValidatingAdmissionPolicy", name, spec=policy))
        binding = {"policyName": name, "validationActions": ["Deny"]}
        self.apply(manifest(api, "ValidatingAdmissionPolicyBinding", name, spec=binding))

    def serve_config(self, kind, plural):
        """Defines one of OpenShift's kinds of configuration, with no schema."""
        definition = crd("config.openshift.io", kind=kind, scope="Cluster")
        definition["metadata"]["name"] = f"{plural}.config.openshift.io"
        definition["spec"]["names"]["plural"] = plural
        schema = definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
        schema["x-kubernetes-preserve-unknown-fields"] = True
        self.apply(definition)

    def configure(self, kind, **fields):
        self.apply(manifest("config.openshift.io/v1", kind, "cluster", **fields))

    def events(self, reason):
        listed = self.request("GET", f"/api/v1/namespaces/{HOME}/events", fieldSelector=f"reason={reason}")
        return listed.json()["items"]

    def status(self):
        return (self.get(CLUSTER_VERSION) or {}).get("status", {})

    def condition(self, name):
        return next((c for c in self.status().get("conditions", ()) if c["type"] == name), {})

    def await_condition(self, name, text):
        """The condition, once `text` is in its message."""

        def check():
            found = self.condition(name)
            return text in found.get("message", "") and found

        return eventually(check, lambda: f"wanted {text!r} in {self.condition(name)}")

    def history(self):
        return [(entry["version"], entry["state"]) for entry in self.status().get("history", ())]

    def journal(self, part):
        stored = self.get(journal_part(part))
        return json.loads(gzip.decompress(base64.b64decode(stored["binaryData"]["json.gz"])))

    def report(self, name, version, operands=None, message="As the test says", **conditions):
        """Speaks for an operator. A condition set to None is left out."""
        wanted = operator(name, version, **(operands or {}))
        states = {"Available": True, "Degraded": False, "Progressing": False} | conditions
        words = {"reason": "Test", "message": message, "lastTransitionTime": "2026-01-01T00:00:00Z"}
        listed = [{"type": key, "status": str(on)} | words for key, on in states.items() if on is not None]
        self.apply({key: value for key, value in wanted.items() if key != "status"})
        self.patch(wanted, {"status": wanted["status"] | {"conditions": listed}}, "status")

    def simulate(self, pod, behaviour):
        """Tells the simulated node how a pod behaves from now on."""
        self.patch(
            pod | {"apiVersion": "v1", "kind": "Pod"},
            {"metadata": {"annotations": {"cvo/simulate": behaviour}}},
        )

    def forget_release(self):
        """Leaves the cluster as one that has cvo's CRDs and has had no release."""
        state = "/api/v1/namespaces/openshift-cluster-version"
        for obj in (CLUSTER_VERSION, LEASE):
            self.request("DELETE", self.collection(obj))
        for part in ("plan", "inventory", "timeline"):
            self.delete(journal_part(part))
        self.request("DELETE", f"{state}/configmaps?labelSelector=cvo/journal")
        self.request("DELETE", f"{state}/configmaps?labelSelector=cvo/payloads")
        self.request("DELETE", f"{state}/secrets?labelSelector=cvo/payloads")
        self.request("DELETE", self.collection(operator("any", "")))
