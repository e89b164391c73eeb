"""`cvo test`"""

import json
import shutil
from xml.etree import ElementTree

import pytest

from cvo.objects import Identity
from cvo.redact import Redactor
from cvo.testing import Outcome, Timeline, Verdict, check_contract
from cvo.testing.contract.catalog import GENERAL, RULES
from cvo.testing.suite.compare_with_fresh import differences
from cvo.testing.suite.conformance import STEPS
from cvo.testing.suite.junit import as_junit
from tests.support.examples import EXAMPLES, build_images
from tests.support.manifests import config_map, manifest, namespace
from tests.support.runs import cvo

LABELLED = namespace("shop", labels={"legacy": "yes"})
LABELS = f"self.kube.apply('/api/v1/namespaces/shop', {LABELLED!r})"
ADMIN = """apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: admin}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects: [{kind: ServiceAccount, name: web-operator, namespace: shop}]
"""


@pytest.fixture
def project(tmp_path):
    return shutil.copytree(EXAMPLES / "operator", tmp_path / "project")


def cases(path):
    return {
        case.get("name").partition(":")[0]: [child.tag for child in case]
        for case in ElementTree.parse(path).iter("testcase")
    }


@pytest.mark.timeout(600)
@pytest.mark.parametrize(
    "provider", ["local", pytest.param("kind", marks=[pytest.mark.kind, pytest.mark.slow])]
)
@pytest.mark.cluster
def test_the_example_operator_passes_every_rule(project, provider):
    flags = []
    if provider == "kind":
        build_images()
        flags = ["--cluster", "kind", "--skip", "fresh-install"]  # That would take a second cluster.
    result = cvo("test", "--junit", "junit.xml", *flags, cwd=project)
    assert result.returncode == 0, result.stdout + result.stderr
    need_samples = {f"web {rule}": ["skipped"] for rule in ("G3", "G6", "G8", "G10", "G11")}
    assert cases(project / "junit.xml") == {
        f"web {rule}": [] for rule in (*RULES, *GENERAL)
    } | need_samples | {
        "release install": [],
        "release update": [],
        "release fresh-install": ["skipped"] if flags else [],
    }, result.stdout
    assert not (project / "cvo-artifacts").exists()


@pytest.mark.cluster
@pytest.mark.slow
def test_an_operator_that_gets_no_new_pod_after_a_kill_fails(project):
    quota = manifest("v1", "ResourceQuota", "no-pods", "shop", spec={"hard": {"pods": "0"}})
    (project / "quota.json").write_text(json.dumps(quota))
    config = project / "cvo-test.toml"
    config.write_text(config.read_text().replace("scale-up.yaml", "quota.json"))
    skipped = [f"--skip={step}" for step in STEPS if step not in ("reconfigure", "kill-operator")]
    result = cvo("test", "--junit", "junit.xml", "--scale", "0.3", *skipped, cwd=project)
    assert result.returncode == 1, result.stderr
    assert 'the operator "web" was killed, no new pod runs: none was created' in result.stdout
    assert cases(project / "junit.xml")["release kill-operator"] == ["failure"]
    assert (project / "cvo-artifacts" / "timeline.json").exists()


@pytest.mark.cluster
@pytest.mark.slow
def test_two_checkouts_with_a_fault_in_the_new_one(project, tmp_path):
    old, new = (shutil.copytree(project, tmp_path / name) for name in ("old", "new"))
    for checkout in (old, new):
        (checkout / "vendor").mkdir()
        (checkout / "manifests/01_crd.yaml").rename(checkout / "vendor/0000_10_api_crd.yaml")
    source = (new / "main.py").read_text()
    (new / "main.py").write_text(
        source.replace("versions = target if whole else", "versions = target if serving else")
    )
    # Only the old operator writes this label, and the new release does not remove it.
    old_source = source.replace(
        "def reconcile(self) -> None:\n", f"def reconcile(self) -> None:\n        {LABELS}\n"
    )
    (old / "main.py").write_text(old_source)
    with (old / "manifests/02_rbac.yaml").open("a") as rbac:
        rbac.write(f"---\n{ADMIN}")
    (old / "manifests/05_dropped.json").write_text(json.dumps(config_map("dropped")))
    (new / "manifests/notes.YAML").touch()
    # No pod appears within that `overlap`, and the neighbour must start late all the same.
    (tmp_path / "cvo-test.toml").write_text(
        "neighbours.monitoring = 70\nthresholds.overlap = 0.001\n"
        '[[waiver]]\nrule = "A6"\nreason = "Mended long ago."\n'
    )

    flags = ["--from", "old", "--to", "new/manifests", "--add", "vendor/*.yaml", "--junit", "out/junit.xml"]
    flags += ["--run-from", "python3 old/main.py", "--run-to", "shop.invalid/operator=python3 new/main.py"]
    skipped = [f"--skip={s}" for s in STEPS if s not in ("late-start", "slow-rollouts", "fresh-install")]
    result = cvo("test", *flags, *skipped, cwd=tmp_path)
    assert result.returncode == 1, result.stderr
    assert "notes.YAML is not read" in result.stderr
    assert 'configmap "default/dropped" is left behind' in result.stdout
    assert "stand-in" not in result.stderr
    assert "FAILED web C4: " in result.stdout
    assert "is running, with shop.invalid/operand:cvo-1.0.0" in result.stdout
    assert "The web is serving; " in result.stdout
    found = cases(tmp_path / "out/junit.xml")
    assert [name for name, tags in found.items() if tags == ["failure"]] == [
        "web C4",
        "release fresh-install",
    ]
    assert "namespace \"shop\": metadata.labels.legacy is 'yes' after the update" in result.stdout
    assert (found["web B4"], found["web C1"], found["web D6"]) == ([], [], ["skipped"])
    assert "the waiver of A6 excused nothing" in result.stdout

    saved = tmp_path / "cvo-artifacts"
    assert len(list(saved.glob("logs/*.log"))) == 2
    report = check_contract(Timeline.from_json((saved / "timeline.json").read_text()))
    assert report.verdict("web", "C4").outcome is Outcome.FAILED


@pytest.mark.parametrize(
    ("config", "flags", "words"),
    [
        ("", [], "--from is needed"),
        ("", ["--from", "manifests", "--to", "manifests"], "nothing says how to run the operator"),
        ("", ["--from", "manifests", "--to", "manifests", "--run", "a=./absent"], "not an executable"),
        ("", ["--from", "manifests", "--to", "absent"], "absent is not a folder"),
        ("", ["--from", "manifests", "--to", "manifests", "--skip", "idel"], "no step idel"),
        ("[neighbours]\na = 100", ["--from", "manifests", "--to", "manifests"], "from 0 to 99"),
        ("form = 'a'", [], 'cvo-test.toml: there is no setting "form"'),
        ("given = 'a'", [], '"given" must be of the form list[str]'),
        ("[[waiver]]\nrule = 'C1'", [], "needs a reason"),
        ("[thresholds]\nfinish = 0", [], "positive number"),
        ("\na = [", [], "cvo-test.toml: Invalid value"),
    ],
)
def test_bad_input_exits_2_before_a_cluster_starts(project, config, flags, words):
    (project / "cvo-test.toml").write_text(config)
    result = cvo("test", *flags, cwd=project)
    assert (result.returncode, words in result.stderr, "Starting" in result.stderr) == (2, True, False), (
        result.stderr
    )


def test_manifests_whose_version_never_changes_are_refused(project):
    path = project / "manifests/03_operator.yaml"
    path.write_text(path.read_text().replace("0.0.1-snapshot", "2.3.0"))
    result = cvo("test", "--junit", "junit.xml", cwd=project)
    assert (result.returncode, "no update is tested" in result.stderr) == (2, True)
    assert not (project / "junit.xml").exists()


def test_differences_from_a_fresh_install_are_named_and_secrets_masked():
    service, secret = Identity("", "Service", "ns", "a"), Identity("", "Secret", "ns", "a")
    updated = {
        service: {"spec": {"clusterIP": "1", "ports": [{"port": 1}]}},
        secret: {"data": {"old": "hush"}},
    }
    fresh = {service: {"spec": {"clusterIP": "2", "ports": [{"port": 2}]}}, secret: {"data": {}}}
    assert differences(updated, fresh, Redactor()) == [
        'service "ns/a": spec.ports[0].port is 1 after the update, and 2 when fresh',
        'secret "ns/a": data.old is *** after the update, and absent when fresh',
    ]


def test_an_operator_s_words_cannot_break_the_junit_file():
    verdict = Verdict("a", "C1", "title", Outcome.FAILED, "</failure>\x1b\x00]]>")
    assert (
        ElementTree.fromstring(as_junit([verdict], 1)).find(".//failure").get("message")
        == "</failure>\\x1b\\x00]]>"
    )
