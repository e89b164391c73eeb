"""The delete guard, as `--prune` and the delete annotation meet it."""

import json

import pytest

from cvo.errors import RefusedError
from cvo.objects import is_terminating
from tests.support.manifests import (
    DELETE,
    claim,
    config_map,
    crd,
    deployment,
    manifest,
    namespace,
    owned,
    widget,
)
from tests.support.waiting import eventually

RBAC = "rbac.authorization.k8s.io"


def fates(run):
    return {event["object"]["name"]: (event["outcome"], event["why"]) for event in run.of("Pruned")}


def finalized(group, ns, **fields):
    obj = widget(group, ns, **fields)
    obj["metadata"]["finalizers"] = ["example.com/clean-up"]
    return obj


def finalize(cluster, obj):
    cluster.patch(obj, {"metadata": {"finalizers": None}})


def operator_of(group, ns, name="operator", annotations=None):
    rule = {"apiGroups": [group], "resources": ["widgets"], "verbs": ["update"]}
    subject = {"kind": "ServiceAccount", "name": "operator", "namespace": ns}
    role = {"apiGroup": RBAC, "kind": "Role", "name": "role"}
    return [
        manifest("v1", "ServiceAccount", "operator", ns, annotations),
        manifest(f"{RBAC}/v1", "Role", "role", ns, annotations, rules=[rule]),
        manifest(f"{RBAC}/v1", "RoleBinding", "binding", ns, annotations, roleRef=role, subjects=[subject]),
        deployment(name, ns, annotations=annotations, pod={"serviceAccountName": "operator"}),
    ]


def test_prune_keeps_what_others_want_or_data_depends_on_and_diff_says_the_same(cluster, ns, group):
    maps = {
        name: config_map(name, ns, data={"b": "c"})
        for name in ("marked", "helm", "edited", "left", "right", "plain")
    }
    base = [config_map("app", ns), crd(group)]
    cluster.roll("1.0.0", {"10_app": [*base, widget(group, ns), *maps.values()]})
    live = {name: cluster.get(obj) for name, obj in maps.items()}
    link = cluster.create(owned(manifest("v1", "ServiceAccount", "link", ns), cluster.get(widget(group, ns))))
    cluster.create(owned(claim("data", ns), link))
    cluster.create(owned(claim("shared", ns), live["left"], live["right"]))
    cluster.create(owned(config_map("derived", ns), live["plain"]))
    cluster.patch(live["marked"], {"metadata": {"annotations": {"helm.sh/resource-policy": "keep"}}})
    cluster.patch(live["helm"], {"data": {"a": "b"}}, manager="helm")
    cluster.patch(live["edited"], {"data": {"a": "b"}}, manager="kubectl-edit")

    diff = cluster.cvo(
        "diff", "--payload", cluster.release("1.0.1", {"10_app": base}), "--prune", "-o", "json"
    )
    pruned = fates(cluster.roll("1.0.1", {"10_app": base}, prune=True))
    assert {name: why for name, (fate, why) in pruned.items() if fate == "kept"} == {
        "one": f'deleting it would also delete persistentvolumeclaim "{ns}/data" (it holds data)',
        "left": f'deleting it would also delete persistentvolumeclaim "{ns}/shared" (it holds data)',
        "marked": "it is marked to be kept, with helm.sh/resource-policy: keep",
        "helm": "Helm manages it now",
    }
    assert {name for name, obj in maps.items() if not cluster.get(obj)} == {"edited", "right", "plain"}
    foretold = {each["object"]["name"]: each["why"] for each in json.loads(diff.stdout)["leftovers"]}
    assert foretold == {name: why for name, (_, why) in pruned.items()}


def test_a_custom_resource_is_gone_before_its_operator_is_pruned(cluster, ns, group):
    base, obj, operator = [config_map("app", ns), crd(group)], finalized(group, ns), operator_of(group, ns)
    cluster.roll("1.0.0", {"10_app": [*base, obj], "20_operator": operator})
    stuck = fates(cluster.roll("1.0.1", {"10_app": base}, prune=True, timeout=6))
    assert (stuck["one"][0], "example.com/clean-up" in stuck["one"][1]) == ("failed", True)
    assert all(map(cluster.get, operator))
    run = cluster.start("1.0.1", {"10_app": base}, prune=True)
    run.await_event("Noted", text="Waiting until")
    assert all(map(cluster.get, operator))
    finalize(cluster, obj)
    run.wait()
    assert not any(map(cluster.get, [obj, *operator]))


def test_the_only_operator_of_a_user_s_object_stays_but_a_renamed_one_goes(cluster, ns, group):
    base = [config_map("app", ns), crd(group)]
    cluster.roll("1.0.0", {"10_app": [*base, *operator_of(group, ns, "old")]})
    cluster.create(finalized(group, ns))
    renamed = operator_of(group, ns, "new")
    assert fates(cluster.roll("1.0.1", {"10_app": [*base, *renamed]}, prune=True)) == {"old": ("deleted", "")}
    with pytest.raises(RefusedError, match="may be the only operator of"):
        cluster.roll("1.0.2", {"10_app": [*base, *operator_of(group, ns, "new", DELETE)]})
    kept = fates(cluster.roll("1.0.2", {"10_app": base}, prune=True))
    assert "example.com/clean-up" in kept["new"][1]
    assert all(map(cluster.get, renamed))


def test_the_annotation_deletes_an_operator_after_its_objects_whatever_their_order(cluster, ns, group):
    def files(annotations):
        operator = operator_of(group, ns, annotations=annotations)
        return {"10_app": [crd(group), *operator], "20_app": finalized(group, ns, annotations=annotations)}

    cluster.roll("1.0.0", files(None))
    run = cluster.start("1.0.1", files(DELETE))
    assert "example.com/clean-up" in json.dumps(run.blocked("binding"))
    eventually(lambda: is_terminating(cluster.get(widget(group, ns))))
    assert all(map(cluster.get, operator_of(group, ns)))
    finalize(cluster, widget(group, ns))
    run.wait()
    assert not any(map(cluster.get, operator_of(group, ns)))


def test_the_annotation_does_not_take_data_with_a_namespace_or_a_crd(cluster, ns, group):
    old = f"{ns}-old"
    cluster.roll(
        "1.0.0", {"10_app": [config_map("app", ns), namespace(old), crd(group), config_map("c", old)]}
    )
    cluster.create(claim("data", old))
    cluster.create(widget(group, ns), manager="kubectl-create")
    doomed = [config_map("app", ns), namespace(old, annotations=DELETE), crd(group, annotations=DELETE)]
    result = cluster.cvo("apply", "--payload", cluster.release("1.0.1", {"10_app": doomed}), "--force")
    assert result.returncode == 3
    for text in (f'"{old}/data" (it holds data)', f'"{ns}/one" (kubectl made it)'):
        assert text in " ".join(result.stderr.split())
    assert cluster.history() == [("1.0.0", "Completed")]

    named = [claim("data", old, annotations=DELETE), widget(group, ns, annotations=DELETE)]
    cluster.roll("1.0.1", {"10_app": [*doomed, *named]})
    eventually(lambda: not cluster.get(crd(group)))
    assert is_terminating(cluster.get(namespace(old))) or not cluster.get(namespace(old))
