"""kubectl and cvo are given the same files, on one server. docs/validation.md lists where they differ."""

import subprocess

import pytest

from cvo.errors import UsageError
from cvo.testenv.binaries import find_programs
from tests.support.manifests import crd, manifest, namespace, write_files
from tests.support.runs import Rollout

HEAD = "apiVersion: {}\nkind: {}\nmetadata: {{name: NAME}}\n".format
MAP, SECRET, WIDGET = HEAD("v1", "ConfigMap"), HEAD("v1", "Secret"), HEAD("GROUP/v1", "Widget")
ITEM = "{apiVersion: v1, kind: ConfigMap, metadata: {name: NAME}}"
JSON = '{"apiVersion": "GROUP/v1", "kind": "Widget", "metadata": {"name": "NAME"}, "spec": %s}'
KINDS = {"ConfigMap": "v1", "Secret": "v1", "PodTemplate": "v1", "Widget": "GROUP/v1"}


def pod(container, spec=""):
    containers = f"[{{name: c, image: i, {container}}}]"
    return HEAD("v1", "PodTemplate") + f"template: {{spec: {{containers: {containers}, {spec}}}}}\n"


SAME = {
    "words.yaml": WIDGET + "spec: {a: [y, n, Yes, oN, off, ~, Null, =, <<, 1:30, 2001-01-01]}",
    "numbers.yaml": WIDGET + "spec: {a: [010, 0o10, 08, 0x1F, 0b11, 1_000, 1e3, 1.0, .5, +1, -0.0, 1.10]}",
    "big.yaml": WIDGET + "spec: {a: [9007199254740993, 9223372036854775808, 1e16, 1e21, 1e400]}",
    "big-json.json": JSON % '{"a": [9007199254740993, 18446744073709551616, 1.0, 1e3]}',
    "keys.yaml": WIDGET + "spec: {y: a, 1: b, 1.5: c, 010: d, 2001-01-01: e}",
    "tags.yaml": WIDGET + "spec: {a: !!str 1, b: !!binary aGk=, c: !!float 1, d: !own a, e: !!set {a}}",
    "repeated.yaml": MAP + "data: {a: x}\ndata: {b: x, b: z}",
    "repeated-json.json": JSON % '{"a": 1, "a": 2}',
    "merges.yaml": WIDGET + "spec: {a: &a {k: 1}, b: &b {k: 2, l: 2}, c: {k: 3, <<: *a}, d: {<<: [*a, *b]}}",
    "nulls.yaml": WIDGET + "spec: {a: null, b: [null], c: {}, d: []}",
    "null-text.yaml": MAP.replace("NAME", "NAME, labels: {a: null}") + "data: {a: null}",
    "null-fields.yaml": pod("args: [a, null], env: [{name: a, value: }]", "volumes: [{name: a, emptyDir: }]"),
    "blocks.yaml": MAP + 'data:\n  a: >\n    x\n    z\n  b: "\\u2028\\e"\n  c: |\n    no newline',
    "string-data.yaml": SECRET + "data: {a: YQ==, b: Yg==}\nstringData: {a: é, c: null}",
    "folded-base64.yaml": SECRET + "data:\n  a: |\n    YWJj\n    ZGVm\n",
    "quantities.yaml": pod("resources: {limits: {cpu: 0.5, memory: 1e9}, requests: {memory: 1024Ki}}"),
    "mode.yaml": pod("", "volumes: [{name: a, secret: {secretName: a, defaultMode: 0644}}]"),
    "list.yaml": f"apiVersion: v1\nkind: List\nitems: [{ITEM}]",
    "typed-list.yaml": "apiVersion: v1\nkind: ConfigMapList\nitems: [{metadata: {name: NAME}}]",
    "both-names.yaml": MAP.replace("NAME", "NAME, generateName: a"),
    "empty-namespace.yaml": MAP.replace("NAME", 'NAME, namespace: ""'),
    "empty-documents.yml": f"---\n# a\n---\n{MAP}...\n---\n",
    "windows.yaml": "\ufeff" + (MAP + "data:\n  a: |\n    x\n    z\n").replace("\n", "\r\n"),
}
UNREAD = {"capitals.YAML": MAP, "text.txt": MAP, "sub/folder.yaml": MAP}
# Whether kubectl accepts it, whether cvo does, and the file.
EDGES = {
    "generated": (False, False, MAP.replace("name:", "generateName:")),
    "array": (False, False, f"[{ITEM}]"),
    "infinite": (False, False, WIDGET + "spec: {a: .inf}"),
    "bare-yes": (False, False, MAP + "data: {a: yes}"),
    "bare-label": (False, False, MAP.replace("NAME", "NAME, labels: {a: 1}")),
    "null-spec": (False, False, WIDGET + "spec:"),
    "wrong-case": (False, False, MAP + "Data: {a: b}"),
    "no-items": (False, False, f"apiVersion: v1\nkind: List\nitem: [{ITEM}]"),
    "twice": (True, False, f"{MAP}---\n{MAP}"),
    "no-separator": (True, False, f"{MAP}...\n{MAP}"),
    "surrogate": (True, False, JSON % r'{"a": "\ud800"}'),
    "harmless": (False, True, MAP + "x-shared: &a {a: b}\ndata: *a"),
    "nested-list": (False, True, f"apiVersion: v1\nkind: List\nitems: [{{kind: List, items: [{ITEM}]}}]"),
    "own-namespace": (False, True, MAP.replace("NAME", "NAME, namespace: SPACE")),
}


@pytest.fixture
def write(cluster, ns, group, tmp_path):
    cluster.apply(crd(group))
    cluster.apply(namespace(f"{ns}-kubectl"))
    cluster.collection(manifest(f"{group}/v1", "Widget", "a", ns))

    def write(folder, files):
        def filled(path, text):
            name = path.rpartition("/")[2].partition(".")[0]
            return text.replace("NAME", name).replace("GROUP", group).replace("SPACE", ns)

        return write_files(tmp_path / folder, {path: filled(path, text) for path, text in files.items()})

    return write


def kubectl(cluster, ns, folder):
    command = [find_programs() / "kubectl", "--kubeconfig", cluster.kubeconfig]
    command += ["--cache-dir", folder.parent / "cache", "apply", "--server-side", "-n", f"{ns}-kubectl"]
    return subprocess.run([*command, "-f", folder], capture_output=True, text=True)


def test_the_same_files_give_the_same_objects(cluster, ns, group, write):
    def contents(space):
        kinds = (
            manifest(version.replace("GROUP", group), kind, "a", space) for kind, version in KINDS.items()
        )
        return {
            obj["metadata"]["name"]: obj | {"metadata": obj["metadata"].get("labels")}
            for kind in kinds
            for obj in cluster.list(kind)
            if obj["metadata"]["name"] != "kube-root-ca.crt"
        }

    folder = write("all", SAME | UNREAD)
    result = kubectl(cluster, ns, folder)
    assert result.returncode == 0, result.stderr
    Rollout(cluster.kubeconfig, folder, namespace=ns, strict_fields=True).wait()
    theirs = contents(f"{ns}-kubectl")
    assert theirs.keys() == {path.partition(".")[0] for path in SAME}
    assert contents(ns) == theirs


def test_each_refuses_what_the_other_does_but_for_the_listed_differences(cluster, ns, write):
    def cvo_accepts(folder):
        run = Rollout(cluster.kubeconfig, folder, namespace=f"{ns}-kubectl")
        try:
            run.wait()
        except UsageError:
            return False
        except AssertionError:
            run.wait("failed")
            return False
        return True

    folders = {name: write(name, {f"{name}.yaml": text}) for name, (_, _, text) in EDGES.items()}
    found = {
        name: (kubectl(cluster, ns, at).returncode == 0, cvo_accepts(at)) for name, at in folders.items()
    }
    assert found == {name: row[:2] for name, row in EDGES.items()}
