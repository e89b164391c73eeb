"""Lint for releases of components."""

import pytest

from cvo.lint.context import LintContext
from cvo.lint.rules import check
from cvo.payload.options import LoadOptions
from tests.support.components import documents, hook, offline, put_renderers_on_path, write_chart
from tests.support.manifests import (
    claim_of,
    config_map,
    crd,
    deployment,
    job,
    manifest,
    namespace,
    operator,
    pod_template,
    secret,
    service,
    storage_class,
    using_claim,
    widget,
    write_files,
)

GROUP = "shop.example.com"
NS = "default"
NEEDS = {"envFrom": [{"secretRef": {"name": "s"}}]}
WEB = deployment("web", **NEEDS)
CERTIFICATE = manifest("cert-manager.io/v1", "Certificate", "c", NS, spec={"secretName": "s"})
API = manifest(
    "apiregistration.k8s.io/v1", "APIService", "v1.a", spec={"service": {"name": "api", "namespace": NS}}
)


def s(when=None, **policies):
    return hook(secret("s", NS), when, **policies)


def work(when=None, **policies):
    return hook(job("work", **NEEDS), when, **policies)


def admitting(group):
    rule = {"apiGroups": [group], "operations": ["CREATE"], "resources": ["*"]}
    webhooks = [{"name": "w", "rules": [rule], "clientConfig": {"url": "https://127.0.0.1"}}]
    return manifest(
        "admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "w", webhooks=webhooks
    )


def lint(folder, components, first="", by_levels=None):
    """Each key is a letter and a level. `first` has more settings for the first component."""
    entries = [
        f'[[component]]\nname = "{key[0]}"\nlevel = {key[1:]}\npath = "{key[0]}"\n' for key in components
    ]
    files = {f"{key[0]}/vendor.yaml": documents(*objects) for key, objects in components.items()}
    write_files(folder, files | {"cvo.toml": "\n".join([entries[0] + first, *entries[1:]])})
    return check(LintContext(LoadOptions(folder), install_by_levels=by_levels))


def summary(findings):
    return ", ".join(f"{finding.severity} {finding.code}" for finding in findings)


NORMAL = {
    "any order in a component": {
        "a1": [widget(GROUP, "shop"), WEB, work(), s(), crd(GROUP), namespace("shop")]
    },
    "the same level": {"a1": [widget(GROUP, NS), WEB], "b1": [crd(GROUP), s()]},
    "a Secret that something else makes": {"a1": [WEB, hook(job("make"), "post-install")]},
    "a Certificate after its pod": {"a1": [WEB, CERTIFICATE, admitting(GROUP)]},
    "a hook twice, and a test hook": {"a1": [s("pre-install,post-install"), s("pre-upgrade"), work("test")]},
    "a hook for its own turn": {"a1": [s("pre-install", delete="hook-succeeded"), work("pre-install")]},
    "what an install's hook leaves": {"a1": [s("pre-install"), WEB, work("pre-upgrade")]},
    "a pre-upgrade hook that uses what is installed": {"a1": [s(), work("pre-upgrade")]},
    "a post hook that uses the rest": {"a1": [work("post-install"), s()]},
    "a hook that is not awaited": {"a1": [hook(deployment("d", **NEEDS), "pre-install"), s()]},
    "the same object twice": {"a1": [s(), s()]},
    "templates and variables": {
        "a1": [config_map("c", data={"a": "{{ .Images }} ${HOME} {{ $labels.pod }} 0.0.1-snapshot"})]
    },
    "other tools' annotations": {
        "a1": [
            config_map(
                "c", annotations={"helm.sh/resource-policy": "keep", "argocd.argoproj.io/hook": "Skip"}
            ),
            WEB,
        ]
    },
}


@pytest.mark.parametrize("components", NORMAL.values(), ids=NORMAL)
def test_what_is_normal_in_a_vendors_files_is_no_finding(tmp_path, components):
    assert lint(tmp_path, components) == []


LOWER = 'Give "b" a lower level than "a", which has 1.'
IGNORE = 'Leave secret "default/s" out with `ignore`'
WRONG = {
    "CRD": ({"a1": [widget(GROUP, NS)], "b2": [crd(GROUP)]}, "error LateCRD", LOWER),
    "namespace": ({"a1": [config_map("c", "shop")], "b2": [namespace("shop")]}, "error LateNamespace", LOWER),
    "Secret": ({"a1": [WEB], "b2": [s()]}, "error LateMount", LOWER),
    "Certificate": ({"a1": [WEB], "b2": [CERTIFICATE]}, "error LateMount", LOWER),
    "class": ({"a1": [claim_of("x", "c", NS)], "b2": [storage_class("x")]}, "error LateDependency", LOWER),
    "claim": (
        {"a1": [deployment("d", pod=using_claim("c"))], "b2": [claim_of("x", "c", NS)]},
        "error LateDependency",
        LOWER,
    ),
    "Service": ({"a1": [API], "b2": [service("api", NS, [])]}, "error LateDependency", LOWER),
    "bare pod": (
        {"a1": [manifest("v1", "Pod", "p", spec=pod_template("p", "p:1", **NEEDS)["spec"])], "b2": [s()]},
        "error LateMount",
        LOWER,
    ),
    "only in an update": ({"a1": [work("pre-upgrade")], "b2": [s()]}, "warning LateMount", LOWER),
    "pre hook": ({"a1": [work("pre-install,pre-upgrade"), s()]}, "error LateMount", IGNORE),
    "weight": ({"a1": [work("pre-install"), s("pre-install", weight=1)]}, "error LateMount", IGNORE),
    "post hook": ({"a1": [WEB, s("post-install")]}, "error LateMount", IGNORE),
    "own webhook": ({"a1": [WEB, CERTIFICATE, admitting("cert-manager.io")]}, "error LateMount", "`ignore`"),
    "deleted hook": ({"a1": [WEB, s("pre-install", delete="hook-succeeded")]}, "error DeletedHook", IGNORE),
    "deleted since the install": (
        {"a1": [work("pre-upgrade"), s("pre-install", delete="hook-succeeded")]},
        "error DeletedHook",
        IGNORE,
    ),
    "test hook": ({"a1": [WEB, s("test")]}, "warning MissingDependency", 'lower level than "a"'),
    "circle": (
        {"a1": [hook(widget(GROUP, NS), "pre-install"), s()], "b1": [work("pre-install"), crd(GROUP)]},
        "error LateCRD, error LateMount",
        "lower level than both",
    ),
    "version": ({"a1": [crd(GROUP), widget(GROUP, NS, version="v2")]}, "error UnservedVersion", "apiVersion"),
    "two contents": ({"a1": [s(), secret("s", NS, type="x")]}, "warning DuplicateObject", "Keep one"),
    "image": ({"a1": [deployment("d", image="${image}")]}, "error ImagePlaceholder", "substitute = true"),
    "gate": (
        {"a1": [operator("web", "0.0.0")], "b2": [WEB]},
        "error OperatorAheadOfWorkload",
        'Move the ClusterOperator to "b"',
    ),
}


@pytest.mark.parametrize(("components", "expected", "advice"), WRONG.values(), ids=WRONG)
def test_what_would_fail_or_hang_is_found_with_advice_for_components(tmp_path, components, expected, advice):
    findings = lint(tmp_path, components)
    assert summary(findings) == expected
    assert advice in findings[0].advice


@pytest.mark.parametrize(
    ("components", "setting"),
    [
        ({"a1": [WEB, s("post-install")]}, 'no-wait = [{ kind = "Deployment" }]'),
        ({"a1": [WEB, s()]}, 'ignore = [{ kind = "Secret" }]'),
        ({"a1": [config_map("c", "shop")], "b2": [namespace("shop")]}, 'namespace = "shop"'),
        ({"a1": [deployment("d", "shop", pod={"serviceAccountName": "theirs"})]}, 'namespace = "shop"'),
    ],
)
def test_a_components_settings_count(tmp_path, components, setting):
    assert lint(tmp_path, components, setting) == []


def test_a_profile_in_one_vendors_file_leaves_out_no_other(tmp_path):
    profiled = {"include.release.openshift.io/self-managed-high-availability": "true"}
    assert lint(tmp_path, {"a1": [crd(GROUP, annotations=profiled)], "b2": [WEB]}) == []
    assert [task.kind for task in offline(tmp_path).tasks] == ["CustomResourceDefinition", "Deployment"]


def test_a_later_level_holds_up_only_an_update_if_the_install_is_parallel(tmp_path):
    assert summary(lint(tmp_path, {"a1": [WEB], "b2": [s()]}, by_levels=False)) == "warning LateMount"


def test_the_releases_own_warnings_are_findings_at_their_place(tmp_path):
    write_files(tmp_path, {"a/empty.yaml": "", "a/web.ymal": documents(WEB), "a/values.yaml": "a: 1\n"})
    findings = lint(tmp_path, {"a1": [s()]}, 'ignore = [{ kind = "Secret", name = "typo" }]')
    assert [(each.file, each.line, each.code) for each in findings] == [
        ("a/empty.yaml", 1, "EmptyFile"),
        ("a/web.ymal", 1, "UnreadFile"),
        ("cvo.toml", 5, "UnmatchedSetting"),
    ]


def test_a_repeated_key_is_found_in_a_file_whose_objects_are_reordered(tmp_path):
    twice = "apiVersion: v1\nkind: Namespace\nmetadata: {name: a}\nmetadata: {name: b}\n"
    file = write_files(tmp_path, {"all.yaml": f"{documents(WEB)}---\n{twice}"}) / "all.yaml"
    assert [(each.code, each.object) for each in check(LintContext(LoadOptions(file)))] == [
        ("DuplicateKey", "namespace/b")
    ]


def test_a_chart_is_checked_as_for_an_install_and_as_for_an_update(tmp_path, monkeypatch):
    put_renderers_on_path(monkeypatch)
    labelled = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: c, labels: {a: default, a: chosen}}\n"
    on_update = "{{ if .Release.IsUpgrade }}\n" + documents(job("j", image="$IMAGE")) + "{{ end }}"
    write_chart(tmp_path / "chart", labelled, on_update)
    toml = (
        '[[component]]\nname = "a"\nchart = "chart"\nignore = [{ kind = "Job", fields = ["spec.suspend"] }]'
    )
    [finding] = check(LintContext(LoadOptions(write_files(tmp_path, {"cvo.toml": toml}))))
    assert (finding.code, finding.advice) == ("ImagePlaceholder", "Set the image in the chart's values.")


def test_a_chart_that_refuses_an_update_with_no_cluster_is_no_finding(tmp_path, monkeypatch):
    put_renderers_on_path(monkeypatch)
    refusal = '{{ if and .Release.IsUpgrade (not (lookup "v1" "Secret" "a" "b")) }}{{ fail "SET" }}{{ end }}'
    assert check(LintContext(LoadOptions(write_chart(tmp_path, refusal, s())))) == []
    [warning] = offline(tmp_path, installing=False).warnings
    assert "rendered as for an install" in warning and "SET" not in warning
