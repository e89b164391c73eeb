import json

import pytest

from cvo.lint.context import LintContext
from cvo.lint.rules import check
from cvo.payload.exclusion_rules import Unmanaged
from cvo.payload.options import LoadOptions
from tests.support.manifests import (
    CREATE_ONLY,
    DELETE,
    config_map,
    crd,
    deployment,
    job,
    manifest,
    metadata,
    namespace,
    operator,
    secret,
    service,
    widget,
    write_files,
    write_release,
)

GROUP = "shop.example.com"
SNAPSHOT = "0.0.1-snapshot"
GATE = operator("ant", "1.0.0")
ACCOUNT = manifest("v1", "ServiceAccount", "robot", "default")
MAP, SECRET = config_map("c"), secret("c", "default")
BUNDLE = config_map("c", labels={"config.openshift.io/inject-trusted-cabundle": "true"})
OKD = {"release.openshift.io/feature-set": "OKD"}
NETWORK = operator("network", "1.0.0")


def mounting(used=True, **volume):
    mounts = [{"name": "v", "mountPath": "/v"}] if used else []
    return deployment("d", pod={"volumes": [{"name": "v", **volume}]}, volumeMounts=mounts)


def told(version):
    return deployment("d", env=[{"name": "RELEASE_VERSION", "value": version}])


def running_as(name, ns="default", **fields):
    return deployment("d", ns, pod={"serviceAccountName": name}, **fields)


def lint(folder, by_levels=False, **load_options):
    return check(LintContext(LoadOptions(folder, **load_options), install_by_levels=by_levels))


def summary(findings):
    return ", ".join(f"{finding.severity} {finding.code}" for finding in findings)


MOUNTS = mounting(configMap={"name": "c"})
TWICE = [{"name": "A", "value": "1"}, {"name": "A", "value": "2"}]
KEY_REF = {"name": "A", "valueFrom": {"secretKeyRef": {"name": "c", "key": "k"}}}

RELEASES = {
    "gate after its workload": ({"10_ant": [deployment("d"), GATE]}, ""),
    "gate ahead of its workload": ({"10_ant": [GATE, deployment("d")]}, "error OperatorAheadOfWorkload"),
    "gate a level ahead": (
        {"10_a": GATE, "20_b": deployment("ant-operator")},
        "error OperatorAheadOfWorkload",
    ),
    "gate ahead of an operand": ({"10_ant": [deployment("d"), GATE, deployment("ant")]}, ""),
    "gate between two candidates": (
        {"10_ant": [deployment("d"), GATE, deployment("ant-operator")]},
        "warning OperatorAheadOfWorkload",
    ),
    "gate whose operator is elsewhere": (
        {"05_a": deployment("ant-operator"), "10_ant": [GATE, deployment("d")]},
        "",
    ),
    "plain gate after a workload of any name": (
        {"1-controller.yaml": deployment("d"), "2-gate.yaml": GATE, "3-ant.yaml": deployment("ant")},
        "",
    ),
    "plain gate ahead of every workload": (
        {"1-gate.yaml": GATE, "2-ant.yaml": deployment("ant")},
        "error OperatorAheadOfWorkload",
    ),
    "no versions": ({"10_a": operator("a", None)}, "error OperatorNoVersions"),
    "empty version": ({"10_a": operator("a", "1.0.0", db="")}, "error OperatorVersionMismatch"),
    "an operand's own version": ({"10_a": operator("a", "1.0.0", db="17")}, ""),
    "old version": ({"10_a": [told("0.9.0"), operator("a", "0.9.0")]}, "warning OperatorVersionMismatch"),
    "version nobody reports": (
        {"10_a": [told("1.0.0"), operator("a", "0.9.0")]},
        "error OperatorVersionMismatch",
    ),
    "namespace first": ({"10_a": [namespace("n"), config_map("c", "n")]}, ""),
    "namespace later in the chain": ({"10_a": [config_map("c", "n"), namespace("n")]}, "error LateNamespace"),
    "namespace at a later level": (
        {"10_a": config_map("c", "n"), "20_b": namespace("n")},
        "warning LateNamespace",
    ),
    "namespace beside it": ({"10_a": config_map("c", "n"), "10_b": namespace("n")}, ""),
    "namespace behind a job": (
        {"10_a": config_map("c", "n"), "10_b": job("j"), "10_c": namespace("n")},
        "error LateNamespace",
    ),
    "namespace of a plain folder": (
        {"1-a.yaml": config_map("c", "n"), "2-b.yaml": namespace("n")},
        "error LateNamespace",
    ),
    "namespace that always exists": ({"10_a": [MAP, namespace("default")]}, ""),
    "namespace of a deletion": ({"10_a": [config_map("c", "n", annotations=DELETE), namespace("n")]}, ""),
    "namespace on a kind with none": (
        {"10_a": [manifest("rbac.authorization.k8s.io/v1", "ClusterRole", "r", "n"), namespace("n")]},
        "",
    ),
    "chains that wait for each other": (
        {"10_a": [config_map("c", "b"), namespace("a")], "10_b": [config_map("c", "a"), namespace("b")]},
        "error LateNamespace, error LateNamespace",
    ),
    "a circle of three chains, and one that only waits for it": (
        {f"10_{own}": [config_map(own, needed), namespace(own)] for own, needed in ("ab", "bc", "ca", "da")},
        "error LateNamespace, error LateNamespace, error LateNamespace",
    ),
    "chains that take turns": (
        {"10_a": [namespace("a"), config_map("c", "b")], "10_b": [config_map("c", "a"), namespace("b")]},
        "",
    ),
    "CRD first": ({"10_a": [crd(GROUP), widget(GROUP, "default")]}, ""),
    "CRD later": ({"10_a": [widget(GROUP, "default"), crd(GROUP)]}, "error LateCRD"),
    "version not served": (
        {"10_a": [crd(GROUP), widget(GROUP, "default", version="v2")]},
        "error UnservedVersion",
    ),
    "account later in the chain": ({"10_ant": [running_as("robot"), ACCOUNT, GATE]}, ""),
    "account behind the gate": ({"10_ant": [running_as("robot"), GATE, ACCOUNT]}, "error LateServiceAccount"),
    "account at a later level": (
        {"10_a": running_as("robot"), "20_b": ACCOUNT},
        "warning LateServiceAccount",
    ),
    "account of no pods": ({"10_a": running_as("robot", spec={"replicas": 0}), "20_b": ACCOUNT}, ""),
    "account forgotten": ({"10_a": [namespace("n"), running_as("robot", "n")]}, "warning MissingDependency"),
    "account of the cluster": ({"10_a": running_as("robot", "theirs")}, ""),
    "volume": ({"10_a": MOUNTS, "20_b": MAP}, "warning LateMount"),
    "volume behind a job of the chain": ({"10_a": [MOUNTS, job("j"), MAP]}, ""),
    "volume behind another's job": ({"10_a": MOUNTS, "10_b": [job("j"), MAP]}, "error LateMount"),
    "optional volume": ({"10_a": mounting(configMap={"name": "c", "optional": True}), "20_b": MAP}, ""),
    "unused volume": ({"10_a": mounting(used=False, configMap={"name": "c"}), "20_b": MAP}, ""),
    "secret volume": ({"10_a": mounting(secret={"secretName": "c"}), "20_b": SECRET}, "warning LateMount"),
    "projected": (
        {"10_a": mounting(projected={"sources": [{"secret": {"name": "c"}}]}), "20_b": SECRET},
        "warning LateMount",
    ),
    "env": ({"10_a": deployment("d", env=[KEY_REF]), "20_b": SECRET}, "warning LateMount"),
    "envFrom of a job": (
        {"10_a": [job("j", envFrom=[{"configMapRef": {"name": "c"}}]), MAP]},
        "error LateMount",
    ),
    "volume being deleted": (
        {"10_a": [config_map("c", annotations=DELETE), MOUNTS]},
        "warning MissingDependency",
    ),
    "volume left out, with no namespace": (
        {"10_a": [config_map("c", None, annotations=OKD), MOUNTS]},
        "warning MissingDependency",
    ),
    "injector later": ({"50_a": [BUNDLE, MOUNTS], "70_net": NETWORK}, "warning LateInjector"),
    "injector earlier": ({"30_net": NETWORK, "50_a": [BUNDLE, MOUNTS]}, ""),
    "object twice": ({"10_a": MAP, "20_b": MAP}, "warning DuplicateObject"),
    "object deleted, then made": ({"10_a": config_map("c", annotations=DELETE), "20_b": MAP}, ""),
    "env twice": ({"10_a": deployment("d", env=TWICE)}, "error DuplicateEntry"),
    "env twice, create-only": (
        {"10_a": deployment("d", annotations=CREATE_ONLY, env=TWICE)},
        "warning DuplicateEntry",
    ),
    "port twice": (
        {"10_a": service("s", "default", [{"port": 1}, {"port": 1, "protocol": "TCP"}])},
        "error DuplicateEntry",
    ),
    "port on two protocols": (
        {"10_a": service("s", "default", [{"port": 1}, {"port": 1, "protocol": "UDP"}])},
        "",
    ),
    "name with a dash": ({"10_a": GATE, "0000_20-b_x.yaml": MAP}, "warning MisnamedFile"),
    "every name with a dash": ({"0000-20-b.yaml": MAP}, "warning MisnamedFile"),
    "plain names": ({"5-a.yaml": GATE, "0010-b.yaml": MAP, "c.yaml": SECRET}, ""),
    "narrow level": ({"10_a": GATE, "5_b": MAP}, "warning UnevenLevelWidth"),
    "unread extension": ({"10_a": GATE, "0000_20_b_x.YAML": MAP}, "warning UnreadFile"),
    "subfolder": ({"10_a": GATE, "more/b.yaml": MAP}, "warning UnreadFile"),
    "misnamed image-references": ({"10_a": GATE, "image_references.txt": MAP}, "warning UnreadFile"),
    "other files": ({"10_a": GATE, "README.md": MAP, "0000_20_b_x.yaml.bak": MAP}, ""),
    "empty file": ({"10_a": GATE, "20_b": []}, "warning EmptyFile"),
    "placeholder in the gate": (
        {"10_a": [told("1.0.0"), operator("a", SNAPSHOT)]},
        "error VersionPlaceholder",
    ),
    "placeholder in both": (
        {"10_a": [told(SNAPSHOT), operator("a", SNAPSHOT)]},
        "warning VersionPlaceholder, warning VersionPlaceholder",
    ),
    "template as an image": (
        {"10_a": deployment("d", image="{{.ReleaseImage}}")},
        "error UnrenderedTemplate",
    ),
    "template in data": (
        {"10_a": config_map("c", data={"a": "{{ .ClusterProfile }}"})},
        "warning UnrenderedTemplate",
    ),
    "alert and dashboard": (
        {"10_a": config_map("c", data={"a": "{{ $labels.x }} {{pod}} {{ .Value }}"})},
        "",
    ),
    "variable as an image": ({"10_a": deployment("d", image="${IMAGE}")}, "error ImagePlaceholder"),
    "capitals as an image": ({"10_a": deployment("d", image="REPLACE_IMAGE")}, "error ImagePlaceholder"),
    "scaffold's image": ({"10_a": deployment("d", image="controller:latest")}, "warning ImagePlaceholder"),
    "capitals in a host or tag": ({"10_a": deployment("d", image="Host.invalid:5000/app:RC1")}, ""),
    "fields of the wrong shape": (
        {
            "10_a": [
                deployment("d", env=7, ports=[{}, {}, 1], pod={"volumes": [{"name": [], "secret": 1}]}),
                manifest("apps/v1", "Deployment", "e", "default", spec=[]),
            ]
        },
        "",
    ),
}


@pytest.mark.parametrize(("files", "expected"), RELEASES.values(), ids=RELEASES)
def test_a_release_gets_just_its_findings(tmp_path, files, expected):
    assert summary(lint(write_release(tmp_path, "1.0.0", files))) == expected


def test_the_flags_decide_what_is_sure_and_what_is_looked_at(tmp_path):
    release = write_release(tmp_path, "1.0.0", {"10_a": MOUNTS, "20_b": MAP})
    assert summary(lint(release, by_levels=True)) == "error LateMount"
    assert not lint(release, unmanaged=(Unmanaged.parse("configmap/default/c"),))


LIST = """\
# A comment.
kind: List
items:
- {apiVersion: v1, kind: ConfigMap, metadata: {name: a}}
- apiVersion: v1
  kind: ConfigMap
  metadata: {name: b}
  data:
    one: data
    data: one
    one: 0.0.1-snapshot
"""


def test_a_finding_points_at_its_field(tmp_path):
    findings = lint(write_files(tmp_path, {"a.yaml": f"{json.dumps(MAP)}\n---\n{LIST}"}))
    assert [(one.code, one.line, one.object.rpartition("/")[2]) for one in findings] == [
        ("DuplicateKey", 13, "b"),
        ("VersionPlaceholder", 13, "b"),
    ]


def test_a_long_list_s_findings_name_their_own_items(tmp_path):
    last = f"- {json.dumps(config_map('long', data={'a': 'x' * 30_000}))}\n"
    findings = lint(write_files(tmp_path, {"a.yaml": LIST + last}))
    assert [(one.line, one.object.rpartition("/")[2]) for one in findings] == [(11, "b"), (11, "b")]


def test_a_key_repeated_in_an_excluded_manifest_is_passed_over(tmp_path):
    excluded = json.dumps(config_map("b", annotations=OKD)).replace('"kind"', '"kind": "X", "kind"')
    assert not lint(write_files(tmp_path, {"a.json": f"{json.dumps(MAP)}\n{excluded}"}))


def test_a_key_repeated_in_a_stream_of_json_is_found(tmp_path):
    text = json.dumps(MAP) + "\n" + json.dumps(SECRET).replace('"kind"', '"kind": "X", "kind"')
    assert [(one.code, one.line) for one in lint(write_files(tmp_path, {"a.json": text}))] == [
        ("DuplicateKey", 2)
    ]


def test_a_templated_file_is_judged_as_rendered(tmp_path):
    files = {
        "manifests/0000_10_a_x.yaml": json.dumps(deployment("d", image="{{.ReleaseImage}}")),
        "release-manifests/release-metadata": metadata("1.0.0", metadata={"url": "nowhere"}),
    }
    assert summary(lint(write_files(tmp_path, files))) == "warning BadReleaseMetadata"


def test_nothing_of_a_secrets_value_is_quoted(tmp_path):
    values = {"a": f"{SNAPSHOT}-hunter2", "b": '{{ index .Images "hunter2" }}'}
    findings = lint(write_release(tmp_path, "1.0.0", {"10_a": secret("s", "default", stringData=values)}))
    assert len(findings) == 2
    assert "hunter2" not in repr(findings)
