"""The inclusion rules."""

import pytest

from cvo.errors import UsageError
from cvo.payload.capabilities import parse_flag, resolve
from cvo.payload.exclusion_rules import Unmanaged
from tests.support.manifests import config_map, crd, deployment, namespace, payload_of, write_release

PROFILE = "include.release.openshift.io/self-managed-high-availability"
SET, GATE, MAJOR = (f"release.openshift.io/{key}" for key in ("feature-set", "feature-gate", "major-version"))
CAPABILITY = "capability.openshift.io/name"


@pytest.fixture
def fate(tmp_path):
    def decide(obj, **selection):
        other = namespace("other", annotations={PROFILE: "true", "include.release.openshift.io/p": "true"})
        tasks = payload_of(write_release(tmp_path, "4.30.2", {"10_a": [other, obj]}), **selection).tasks
        return "out" if len(tasks) == 1 else "skipped" if tasks[1].skip else "in"

    return decide


@pytest.mark.parametrize(
    ("annotations", "selection", "expected"),
    [
        ({}, {}, "in"),
        ({}, {"profile": "p"}, "out"),
        ({PROFILE: "True"}, {}, "out"),
        ({"exclude.release.openshift.io/x": "true"}, {"exclude": "x"}, "out"),
        ({"exclude.release.openshift.io/x": "true"}, {"exclude": "y"}, "in"),
        ({SET: "Default,OKD"}, {}, "in"),
        ({SET: "OKD"}, {}, "out"),
        ({SET: "OKD"}, {"feature_set": "OKD"}, "in"),
        ({SET: "Default, OKD"}, {}, "out"),
        ({GATE: " A, -B,"}, {"feature_gates": frozenset("A")}, "in"),
        ({GATE: "A,-B"}, {"feature_gates": frozenset("AB")}, "out"),
        ({GATE: "A"}, {}, "out"),
        ({GATE: "-A", SET: "Default"}, {}, "out"),
        ({MAJOR: "4"}, {}, "out"),
        ({CAPABILITY: "Build+Console"}, {}, "in"),
        ({CAPABILITY: "Build+Console"}, {"capabilities": parse_flag("Build")}, "skipped"),
        ({CAPABILITY: "Console"}, {"capabilities": parse_flag("v4.12")}, "in"),
        ({CAPABILITY: "Unheard"}, {}, "skipped"),
        ({CAPABILITY: "ClusterAPI"}, {}, "skipped"),
        ({CAPABILITY: "ClusterAPI"}, {"feature_gates": frozenset({"ClusterAPIMachineManagement"})}, "in"),
        ({CAPABILITY: ""}, {"capabilities": parse_flag("None")}, "in"),
    ],
)
def test_annotations(fate, annotations, selection, expected):
    assert fate(config_map("c", annotations={PROFILE: "true"} | annotations), **selection) == expected


@pytest.mark.parametrize(
    ("major", "expected"),
    [("4", "in"), ("5", "out"), ("-5", "in"), ("-4", "out"), ("5, 4", "in"), ("4,-4", "out"), ("x", "out")],
)
def test_a_crd_may_name_major_versions(fate, major, expected):
    assert fate(crd("a.example.com", annotations={PROFILE: "true", MAJOR: major})) == expected


@pytest.mark.parametrize(
    ("entries", "expected"),
    [
        ([("default", True)], "skipped"),
        ([("elsewhere", True)], "in"),
        ([("default", False), ("default", True)], "in"),
    ],
)
def test_the_first_matching_override_decides(fate, entries, expected):
    overrides = [
        {"group": "", "kind": "ConfigMap", "name": "c", "namespace": ns, "unmanaged": on}
        for ns, on in entries
    ]
    assert fate(config_map("c", annotations={PROFILE: "true"}), overrides=tuple(overrides)) == expected


def test_upstream_s_own_deployment_is_skipped(fate):
    theirs = deployment(
        "cluster-version-operator", "openshift-cluster-version", annotations={PROFILE: "true"}
    )
    assert fate(theirs) == "skipped"


def test_naming_no_profile_excludes_a_manifest_only_where_others_name_one(tmp_path):
    files = {"10_a": [config_map("a"), config_map("b")]}
    assert len(payload_of(write_release(tmp_path, "1.0.0", files)).tasks) == 2
    payload = payload_of(
        write_release(tmp_path, "1.0.0", files | {"20_b": config_map("c", annotations={PROFILE: "true"})})
    )
    (warning,) = payload.warnings
    assert (len(payload.tasks), warning[:27]) == (1, "2 manifests name no profile")


def test_a_mistyped_unmanaged_name_is_an_error(tmp_path):
    with pytest.raises(UsageError, match="matches no manifest") as caught:
        payload_of(
            write_release(tmp_path, "1.0.0", {"10_a": config_map("a")}),
            unmanaged=(Unmanaged.parse("cm/default/a"),),
        )
    assert "configmap/default/a" in caught.value.advice


def test_a_capability_in_use_is_implicit_until_it_is_requested():
    assert resolve(parse_flag("None"), {"Build"}, set()).implicit == {"Build"}
    assert resolve(parse_flag("Build"), {"Build"}, set()).implicit == set()
