"""What follows each error of a task."""

import pytest

from cvo.apply.errors import ManifestError, StaleSchemaError
from cvo.engine.error_triage import triage
from cvo.kube.errors import ApiError, NotServedError, UnreachableError
from cvo.plan.graph import Mode
from cvo.plan.model import Plan
from tests.support.manifests import crd, namespace, payload_of, widget, write_release

INVALID, STALE = ManifestError("bad"), StaleSchemaError(["spec.a"])
NOT_SERVED, DOWN = NotServedError("g.example/v1", "Widget"), UnreachableError("refused")
NO_NAMESPACE = ApiError(404, {"details": {"kind": "namespaces", "name": "ns"}})


@pytest.mark.parametrize(
    ("error", "dependencies", "tries", "expected"),
    [
        (DOWN, "none", 2, "retry quietly"),
        (DOWN, "none", 3, "retry: UpdatePayloadFailed"),
        (INVALID, "none", 1, "fail: Correct"),
        (INVALID, "beside", 1, "wait for widgets.g.example"),
        (INVALID, "just changed", 9, "retry quietly"),
        (INVALID, "done", 1, "fail: Correct"),
        (INVALID, "later", 1, "fail: Correct"),
        (NO_NAMESPACE, "none", 1, "retry: UpdatePayloadResourceNotFound"),
        (NO_NAMESPACE, "beside", 1, "wait for ns"),
        (NO_NAMESPACE, "later", 1, "fail: Move"),
        (NOT_SERVED, "none", 1, "retry: UpdatePayloadResourceTypeMissing"),
        (NOT_SERVED, "beside", 1, "wait for widgets.g.example"),
        (NOT_SERVED, "done", 1, "retry quietly"),
        (NOT_SERVED, "later", 1, "fail: Move"),
        (STALE, "beside", 1, "wait for widgets.g.example"),
        (STALE, "done", 1, "retry quietly"),
        (STALE, "done", 10_000, "retry: CustomResourceSchemaPending"),
        (STALE, "later", 1, "fail: Move"),
        (STALE, "later and done", 3, "retry: CustomResourceSchemaPending"),
    ],
)
def test_an_error_leads_to_a_wait_a_retry_or_a_failure(tmp_path, error, dependencies, tries, expected):
    files = {"20_app": widget("g.example", "ns")}
    if dependencies != "none":
        files["30_base" if "later" in dependencies else "20_base"] = [namespace("ns"), crd("g.example")]
    plan = Plan.of(payload_of(write_release(tmp_path, "1.0.0", files)), Mode.UPDATE)
    task, *others = plan.tasks
    done = others if dependencies in ("done", "later and done", "just changed") else []
    blocker, dependency = triage(plan, task, error, tries, done, done * (dependencies == "just changed"))
    if dependency:
        assert expected == f"wait for {dependency.name}"
    elif blocker and blocker.terminal:
        assert expected == f"fail: {blocker.advice.split()[0]}"
    else:
        assert expected == (f"retry: {blocker.reason}" if blocker else "retry quietly")
