"""What `--payload` takes with no `cvo.toml`, and the order inside a component."""

import subprocess

import pytest

from cvo.errors import UsageError
from cvo.plan.graph import Mode
from cvo.plan.model import Plan
from tests.support.components import documents, hook, offline, put_renderers_on_path, write_chart
from tests.support.manifests import (
    config_map,
    crd,
    deployment,
    job,
    manifest,
    namespace,
    secret,
    widget,
    write_files,
)
from tests.support.runs import cvo

ADMISSION = "admissionregistration.k8s.io/v1"


@pytest.fixture(autouse=True)
def renderers(monkeypatch):
    put_renderers_on_path(monkeypatch)


def names(payload):
    return [task.name for task in payload.tasks]


def in_one_file(tmp_path, *objects, **options):
    return offline(write_files(tmp_path, {"all.yaml": documents(*objects)}) / "all.yaml", **options)


def templated(**data):
    fields = "".join(f'  {key}: "{{{{ {text} }}}}"\n' for key, text in data.items())
    return f"apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: seen\ndata:\n{fields}"


def data_of(payload):
    return payload.body(payload.tasks[-1])["data"]


def test_what_others_need_comes_first_whatever_the_file_says(tmp_path):
    rule = {"apiGroups": ["a.io"], "operations": ["CREATE"], "resources": ["widgets"]}
    objects = [
        namespace("ns"),
        secret("secret", "ns"),
        crd("a.io"),
        deployment("web"),
        manifest(ADMISSION, "ValidatingWebhookConfiguration", "hook", webhooks=[{"rules": [rule]}]),
        job("job"),
        manifest("cert-manager.io/v1", "Certificate", "certificate", "ns"),
        widget("a.io", "ns"),
    ]
    payload = in_one_file(tmp_path, *reversed(objects))
    assert names(payload) == [each["metadata"]["name"] for each in objects]
    assert len(Plan.of(payload, Mode.INSTALL).graph.nodes) == 1


@pytest.mark.parametrize(
    ("installing", "order"),
    [
        (True, ["low", "account", "twice", "install", "web", "twice"]),
        (False, ["low", "account", "twice", "web", "upgrade"]),
    ],
)
def test_hooks_go_by_turn_then_weight_then_kind(tmp_path, installing, order):
    objects = [
        hook(job("upgrade"), "post-upgrade"),
        hook(job("install"), "pre-install", 10),
        hook(job("twice"), "pre-install, post-install,pre-upgrade", "heavy"),
        hook(manifest("v1", "ServiceAccount", "account"), "pre-install,pre-upgrade"),
        hook(job("low"), "pre-install,pre-upgrade", -5),
        *(hook(job(when), when) for when in ("pre-delete", "post-rollback", "test")),
        deployment("web"),
    ]
    payload = in_one_file(tmp_path, *objects, installing=installing)
    assert (names(payload), payload.warnings) == (order, ())


def test_components_have_their_own_defaults_and_flags_override_them(tmp_path):
    files = {f"{level}-c{level}/a.yaml": documents(config_map(f"c{level}")) for level in (1, 2)}
    payload = offline(write_files(tmp_path, files), recursive=True)
    plan, told = (Plan.of(payload, Mode.INSTALL, install_by_levels=v, wait_for_all=v) for v in (None, False))
    assert (len(plan.graph.stages()), plan.wait_for_all) == (2, True)
    assert (len(told.graph.stages()), told.wait_for_all) == (1, False)


def test_numbered_subfolders_are_components(tmp_path):
    paths = ("100-late/a", "20-app/deep/er/b", "20-app/c", "05-first", "loose", "other/d", ".git/e")
    write_files(tmp_path, {f"{path}.yaml": documents(config_map(path.split("/")[-1])) for path in paths})
    write_chart(tmp_path / "30-chart", config_map("{{ .Release.Name }}"))
    assert [(t.level, t.component, t.name) for t in offline(tmp_path, recursive=True).tasks] == [
        ("5", "first", "05-first"),
        ("20", "app", "c"),
        ("20", "app", "b"),
        ("30", "chart", "chart"),
        ("100", "late", "a"),
        ("101", "manifests", "loose"),
        ("101", "manifests", "d"),
    ]


@pytest.mark.parametrize(("name", "text"), [("sub/b.yaml.off", documents(config_map("b"))), ("b.yaml", "")])
def test_a_file_that_gives_no_manifest_holds_back_pruning(tmp_path, name, text):
    payload = offline(
        write_files(tmp_path, {"a.yaml": documents(config_map("a")), name: text}), recursive=True
    )
    assert [sentence.split()[0] for sentence in payload.release.unread] == [name]


def test_standard_input_is_a_payload_unless_it_is_empty():
    result = cvo("plan", "--payload", "-", input=documents(deployment("web", None), namespace("ns")))
    assert result.stdout.index("namespace/ns") < result.stdout.index("deployment/default/web")
    result = cvo("plan", "--payload", "-", input="")
    assert (result.returncode, "standard input holds no manifests" in result.stderr) == (2, True)


def test_a_kustomization_is_built(tmp_path):
    files = {"base/a.yaml": documents(config_map("a")), "base/kustomization.yaml": "resources: [a.yaml]"}
    write_files(tmp_path, files | {"live/kustomization.yaml": "resources: [../base]\nnamePrefix: live-"})
    assert (
        names(offline(tmp_path / "live"))
        == names(offline(tmp_path / "live/kustomization.yaml"))
        == ["live-a"]
    )
    (tmp_path / "base/a.yaml").unlink()
    with pytest.raises(UsageError, match=r"kustomization.yaml: the kustomization does not build: .*a\.yaml"):
        offline(tmp_path / "live")


@pytest.mark.parametrize(
    ("file", "text", "advice"),
    [
        ("Chart.yaml", "name: a\nversion: 1.0.0", "helm.sh/docs/intro/install"),
        ("kustomization.yaml", "resources: []", "kustomize or kubectl"),
    ],
)
def test_a_missing_program_is_named_with_the_way_to_get_it(tmp_path, monkeypatch, file, text, advice):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(UsageError, match=advice):
        offline(write_files(tmp_path, {file: text}))


def test_a_lone_chart_takes_helm_s_flags_with_helm_s_typing(tmp_path):
    seen = templated(name=".Release.Name", ns=".Release.Namespace", a="kindOf .Values.a", b=".Values.b")
    chart = write_chart(tmp_path / "a, b", seen, version="v2.1.0")
    values = write_files(tmp_path, {"v,1.yaml": "b: $(touch x)\n".encode("utf-16")}) / "v,1.yaml"
    subprocess.run(["helm", "package", chart, "--destination", tmp_path], check=True, capture_output=True)
    for source in (chart, tmp_path / "app-v2.1.0.tgz"):
        payload = offline(source, namespace="shop", release_name="mine", sets=("a=true",), values=(values,))
        assert data_of(payload) == {"name": "mine", "ns": "shop", "a": "bool", "b": "$(touch x)"}
        assert payload.release.version == "2.1.0"


def test_a_chart_sees_its_own_crds_and_those_of_earlier_levels(tmp_path):
    has = {g: f".Capabilities.APIVersions.Has `{g}.io/v1/Widget`" for g in ("early", "own", "late")}
    write_chart(tmp_path / "20-chart", templated(**has), files={"crds/a.yaml": documents(crd("own.io"))})
    write_files(
        tmp_path, {"10-a/a.yaml": documents(crd("early.io")), "30-b/b.yaml": documents(crd("late.io"))}
    )
    payload = offline(tmp_path, recursive=True)
    assert payload.body(payload.tasks[2])["data"] == {"early": "true", "own": "true", "late": "false"}


def test_a_chart_s_values_files_are_filled_in_and_its_templates_are_not(tmp_path):
    write_chart(tmp_path / "c", templated(host=".Values.host", script="`${HOME}`"))
    config = (
        '[values]\nd = "a.io"\n[[component]]\nname = "c"\nchart = "c"\nvalues = ["v.yaml"]\nsubstitute = true'
    )
    payload = offline(write_files(tmp_path, {"cvo.toml": config, "v.yaml": "host: www.${d}"}))
    assert data_of(payload) == {"host": "www.a.io", "script": "${HOME}"}


@pytest.mark.parametrize(
    ("template", "values", "said"),
    [
        ("\n{{ required `give a host` .Values.host }}", "{}", r"cvo.toml:3: .*all.yaml:2.*give a host"),
        ("kind: ConfigMap\nmetadata: {name: a}", "{}", r"c/templates/all.yaml \(rendered\):1: apiVersion is"),
        ("", "a: 1\n b: 2", r"v.yaml:2: invalid YAML"),
        ("", "- a", r"v.yaml:1: a file of values must hold a mapping"),
        (documents(secret("s-{{ randAlpha 9 | lower }}", None)), "{}", "names this Secret anew each time"),
    ],
)
def test_a_chart_that_cannot_be_used_is_named_with_its_line(tmp_path, template, values, said):
    write_chart(tmp_path / "c", template)
    config = '[[component]]\nname = "c"\nchart = "c"\nvalues = ["v.yaml"]'
    with pytest.raises(UsageError, match=said):
        offline(write_files(tmp_path, {"cvo.toml": config, "v.yaml": values}))


def test_a_job_s_made_up_name_is_the_same_in_every_run(tmp_path):
    unnamed = hook(job("x"), "pre-install")
    unnamed["metadata"]["generateName"] = unnamed["metadata"].pop("name") + "-"
    chart = write_chart(tmp_path, job("migrate-{{ randAlpha 9 | lower }}"), unnamed, unnamed)
    first = names(offline(chart))
    assert first == names(offline(chart))
    assert [name.partition("-")[0] for name in first] == ["x", "x", "migrate"]
    assert len(set(first)) == 3


def test_flags_for_a_chart_are_refused_for_anything_else(tmp_path):
    with pytest.raises(UsageError, match=r"--set is for a chart or a cvo\.toml"):
        in_one_file(tmp_path, config_map("a"), sets=("a=1",))
