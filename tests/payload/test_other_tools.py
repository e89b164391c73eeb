"""What SOPS, Helm, kustomize and Argo CD leave among manifests."""

import base64
import json

import pytest
import yaml

from cvo.lint.context import LintContext
from cvo.lint.rules import check
from cvo.payload.errors import PayloadError
from cvo.payload.options import LoadOptions
from tests.support.manifests import config_map, job, manifest, payload_of, secret, write_files

CIPHERTEXT = "ENC[AES256_GCM,data:c2VjcmV0,iv:aXY=,tag:dGFn,type:str]"
SOPS = {"sops": {"mac": CIPHERTEXT, "version": "3.9.0"}}
APP = {"app.yaml": yaml.dump(config_map("app"))}
HELM, ARGO, LOCAL = "helm.sh/hook", "argocd.argoproj.io/hook", "config.kubernetes.io/local-config"


def problems(folder, files):
    with pytest.raises(PayloadError) as caught:
        payload_of(write_files(folder, files))
    return [str(problem) for problem in caught.value.problems]


@pytest.mark.parametrize("write", [yaml.dump, json.dumps])
@pytest.mark.parametrize(
    ("document", "field"),
    [
        (secret("db", "a", stringData={"password": CIPHERTEXT}), "stringData.password"),
        (secret("db", "a", data={"a": base64.b64encode(CIPHERTEXT.encode()).decode()}), "data.a"),
        (config_map("c", data={"a": "plain"}) | SOPS, "sops.mac"),
        (config_map("c") | {"sops": {"lastmodified": "2026-01-01"}}, "sops"),
        (manifest("a.example/v1", "Widget", "w", spec={"keys": ["a", CIPHERTEXT]}), "spec.keys[1]"),
        (manifest(CIPHERTEXT, CIPHERTEXT, CIPHERTEXT) | SOPS, "apiVersion"),
        ({"kind": "List", "items": [config_map("c", data={"a": CIPHERTEXT})]}, "items[0].data.a"),
    ],
)
def test_an_encrypted_document_is_refused_and_not_quoted(tmp_path, write, document, field):
    (problem,) = problems(tmp_path, {"a.yaml": write(document)})
    assert f"encrypted with SOPS, at {field}; decrypt it first" in problem
    assert "ENC[" not in problem


@pytest.mark.parametrize(
    "document",
    [
        config_map("c", data={"file.yaml": yaml.dump({"a": CIPHERTEXT} | SOPS), "sops": "on"}),
        manifest("a.example/v1", "SopsSecret", "s", spec={"a": CIPHERTEXT}) | SOPS,
    ],
)
def test_what_is_decrypted_in_the_cluster_is_applied(tmp_path, document):
    payload = payload_of(write_files(tmp_path, {"a.yaml": yaml.dump(document)}))
    assert payload.body(payload.tasks[0]) == document


@pytest.mark.parametrize(
    ("name", "text", "advice"),
    [
        ("kustomization.yaml", "resources: [app.yaml]", "kustomize build"),
        ("kustomization.yml", "kind: Kustomization\nnamespace: a", "kustomize build"),
        ("Kustomization", "resources: [app.yaml]", "kustomize build"),
        ("0000_50_a_kustomization.yaml", "resources: [app.yaml]", "kustomize build"),
        ("a.yaml", yaml.dump(manifest("kustomize.config.k8s.io/v1alpha1", "Component", "a")), "kustomize"),
        ("Chart.yaml", "apiVersion: v2\nname: a\nversion: 1.0.0", "helm template"),
        ("helmfile.yaml", "releases: []", "helmfile template"),
    ],
)
def test_a_file_that_says_how_to_render_is_refused_for_what_it_is(tmp_path, name, text, advice):
    (problem,) = problems(tmp_path, APP | {name: text})
    assert problem.startswith(name)
    assert advice in problem


@pytest.mark.parametrize(
    ("name", "text", "what"),
    [
        (".sops.yaml", "creation_rules: [{age: a}]", "SOPS"),
        ("values.yaml", "kind: DaemonSet\nreplicas: 1", "values"),
        ("prod-values.yml", "replicas: 1", "values"),
        ("values.schema.json", '{"type": "object"}', "values"),
        ("fleet.yaml", "defaultNamespace: a", "another tool"),
        (
            "skaffold.yaml",
            "{apiVersion: skaffold/v4beta6, kind: Config, metadata: {name: a}}",
            "another tool",
        ),
        (".gitlab-ci.yml", "stages: [a]", "another tool"),
    ],
)
def test_another_tool_s_settings_are_ignored_with_a_warning(tmp_path, name, text, what):
    payload = payload_of(write_files(tmp_path, APP | {name: text}))
    (warning,) = payload.warnings
    assert warning.startswith(f"{name} is not a manifest")
    assert what in warning
    assert [task.name for task in payload.tasks] == ["app"]


def test_a_manifest_is_read_whatever_its_file_is_called(tmp_path):
    flux = manifest("kustomize.toolkit.fluxcd.io/v1", "Kustomization", "flux", spec={})
    files = {"kustomization.yaml": yaml.dump(flux), "values.yaml": yaml.dump(config_map("values"))}
    assert [task.name for task in payload_of(write_files(tmp_path, files)).tasks] == ["flux", "values"]
    assert problems(tmp_path, {"values.yaml": "metadata: {name: a}"})[0].endswith("apiVersion is missing")


def test_a_list_whose_items_are_misspelled_is_refused_and_an_empty_one_is_not(tmp_path):
    empty = {"a.yaml": "kind: List\n---\napiVersion: v1\nkind: RoleList\nitems:\n"}
    assert len(payload_of(write_files(tmp_path, APP | empty)).tasks) == 1
    (problem,) = problems(tmp_path, {"a.yaml": yaml.dump({"kind": "List", "item": [config_map("c")]})})
    assert "under `items`" in problem


@pytest.mark.parametrize(
    ("key", "value", "applied"),
    [
        *((HELM, hook, False) for hook in ("pre-delete", "post-rollback", "test", "test-success", "other")),
        (HELM, "pre-delete, Post-Delete", False),
        (HELM, "pre-install,pre-delete", True),
        (HELM, "pre-rollback, Post-Upgrade", True),
        (HELM, "crd-install", True),
        *((ARGO, hook, False) for hook in ("PostDelete", "PreDelete", "SyncFail", "Skip")),
        (ARGO, "PreSync,SyncFail", True),
        (LOCAL, "true", False),
        (LOCAL, "false", True),
    ],
)
def test_only_install_and_upgrade_hooks_are_applied(tmp_path, key, value, applied):
    write_files(tmp_path, APP | {"hook.yaml": yaml.dump(job("hook", annotations={key: value}))})
    context = LintContext(LoadOptions(tmp_path))
    assert [task.name for task in context.plan.tasks] == ["app", "hook"][: 1 + applied]
    warned = [f'skipping job "default/hook": it is marked {key}' in text for text in context.payload.warnings]
    assert warned == ([] if applied else [True])
    assert [finding.code for finding in check(context)] == ([] if applied else ["SkippedHook"])


def test_a_skipped_hook_needs_no_name_of_its_own(tmp_path):
    hooks = [config_map("c", annotations={HELM: hook}) for hook in ("post-delete", "pre-install", "test")]
    unnamed = job("") | {"metadata": {"generateName": "a-", "annotations": {ARGO: "SyncFail"}}}
    payload = payload_of(write_files(tmp_path, {"a.yaml": yaml.dump_all([*hooks, unnamed])}))
    assert ([payload.body(task) for task in payload.tasks], len(payload.warnings)) == ([hooks[1]], 3)
