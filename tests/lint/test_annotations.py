import pytest

from cvo.lint.context import LintContext
from cvo.lint.rules import check
from cvo.payload.options import LoadOptions
from tests.support.manifests import config_map, deployment, namespace, write_release

INCLUDE = "include.release.openshift.io/"
PROFILE = {f"{INCLUDE}self-managed-high-availability": "true"}


def lint(folder, **load_options):
    return check(LintContext(LoadOptions(folder, **load_options)))


@pytest.mark.parametrize(
    ("key", "value", "code", "advice"),
    [
        ("release.openshift.io/createonly", "true", "MistypedAnnotation", "release.openshift.io/create-only"),
        ("release.openshift.com/delete", "true", "MistypedAnnotation", "release.openshift.io/delete"),
        ("capabilities.openshift.io/name", "Build", "MistypedAnnotation", "capability.openshift.io/name"),
        ("inlcude.release.openshift.io/hypershift", "true", "MistypedAnnotation", f"{INCLUDE}hypershift"),
        ("release.openshift.io/create-only", "yes", "BadAnnotationValue", '"true"'),
        (f"{INCLUDE}hypershift", "True", "BadAnnotationValue", '"true"'),
        (f"{INCLUDE}hypershfit", "true", "UnknownProfile", 'Write "hypershift"'),
        ("capability.openshift.io/name", "Build+console", "UnknownCapability", 'Write "Console"'),
        ("release.openshift.io/feature-set", "Default, OKD", "UnknownFeatureSet", "no spaces"),
        ("release.openshift.io/feature-gate", "A,-A", "BadAnnotationValue", "Keep one"),
        ("release.openshift.io/major-version", "4", "BadAnnotationValue", "CRD"),
        ("config.openshift.io/inject-proxy", "mian", "BadAnnotationValue", 'Write "main"'),
        (f"{INCLUDE}hypershift", "false-on-purpose", None, None),
        ("release.openshift.io/bootstrap-required", "true", None, None),
        ("release.openshift.io/feature-set", "OKD", None, None),
        ("example.com/delete", "soon", None, None),
    ],
)
def test_an_annotation_is_checked_even_if_it_excludes_its_manifest(tmp_path, key, value, code, advice):
    objects = [config_map("c", annotations=PROFILE), deployment("d", annotations=PROFILE | {key: value})]
    findings = lint(write_release(tmp_path, "1.0.0", {"10_a": objects}))
    assert [(one.severity, one.code) for one in findings] == ([("warning", code)] if code else [])
    assert all(advice in finding.advice for finding in findings)


def test_a_manifest_with_no_profile_is_named_and_so_is_what_needs_it(tmp_path):
    release = write_release(
        tmp_path, "1.0.0", {"10_a": [namespace("n"), config_map("c", "n", annotations=PROFILE)]}
    )
    assert [one.code for one in lint(release)] == ["NoProfile", "MissingDependency"]


def test_a_release_may_have_profiles_of_its_own(tmp_path):
    marks = {f"{INCLUDE}edge": "true", f"{INCLUDE}core": "true"}
    assert not lint(
        write_release(tmp_path, "1.0.0", {"10_a": config_map("c", annotations=marks)}), profile="edge"
    )
