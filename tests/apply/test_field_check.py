"""An unknown field is dropped only where that changes no meaning, and never with --validate strict."""

import asyncio

import pytest
import yaml

from cvo.apply import schemas
from cvo.apply.schema_check import unknown_fields
from cvo.apply.schema_reader import read_schemas
from cvo.kube.client import connect
from cvo.kube.connection_config import ConnectionOptions
from cvo.kube.discovery import Discovery
from cvo.payload.errors import PayloadError
from tests.support.manifests import (
    CREATE_ONLY,
    config_map,
    crd,
    deployment,
    job,
    manifest,
    operator,
    widget,
    write_files,
)

TEXT = {"type": "string"}
OPEN = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}


def having(**properties):
    return {"type": "object", "properties": properties}


def harms(obj, schema):
    return [field.harm for field in unknown_fields(obj, schema)]


def agree(found, wanted):
    """An empty text stands for a harmless field."""
    return len(found) == len(wanted) and all(
        w in f if w else not f for f, w in zip(found, wanted, strict=True)
    )


@pytest.mark.parametrize(
    ("schema", "spec", "wanted"),
    [
        (having(size=TEXT), {"size": "1", "colour": "red"}, [""]),
        (having(size=TEXT), {"szie": "1"}, ['"size"']),
        (having(size=TEXT), {"size": "1", "Size": "2"}, ['"size"']),
        (having(size=TEXT), {"size": "1", "Size": "1"}, [""]),
        (having(size=TEXT), {"szie": None}, [""]),
        (having(maxSize=TEXT, a=TEXT), {"a": "1", "max_size": "1"}, ['"maxSize"']),
        (having(a=TEXT), {"a": "1", "b": "2"}, [""]),
        (having(a=TEXT), {"colour": "red"}, ["spec would be empty. Its fields are a"]),
        (having(a={"type": "object"}), {"a": {"b": 1}}, ["spec.a would be empty"]),
        (having(a=TEXT, disk=having(size=TEXT)), {"a": "1", "size": "1"}, ["spec.disk.size"]),
        (having(a={"type": "object", "additionalProperties": TEXT}), {"a": {"any": "1"}}, []),
        (having(a={"type": "object", "additionalProperties": True}), {"a": {"any": [1]}}, []),
        (having(a={"type": "object", "additionalProperties": True}), {"a": {"any": {"b": 1}}}, ["empty"]),
        (OPEN | having(size=TEXT), {"szie": {"a": 1}}, []),
        (OPEN | having(a=having(size=TEXT)), {"a": {"szie": "1"}}, ['"size"']),
        (
            having(a=OPEN | {"x-kubernetes-embedded-resource": True}),
            {"a": {"metadata": {"nmae": "a"}}},
            ["name"],
        ),
        (having(a=TEXT), {"a": {"b": 1}}, []),
        ({"type": "object", "properties": ["no schema"]}, {"a": 1}, ["empty"]),
    ],
)
def test_a_custom_resource_s_fields_are_judged_by_its_crd(schema, spec, wanted):
    found = harms(widget("g.example", "ns", spec), schemas.in_crd(crd("g.example", schema), "v1"))
    assert agree(found, wanted), found


def policy(ns="default", **rule):
    spec = {"podSelector": {}, "ingress": [rule]}
    return manifest("networking.k8s.io/v1", "NetworkPolicy", "only-api", ns, spec=spec)


PEERS, PORTS = [{"podSelector": {"matchLabels": {"app": "api"}}}], [{"port": 80}]
RBAC = "rbac.authorization.k8s.io/v1"
ROLE_REF = {"kind": "Role", "name": "a", "namespace": "a"}
BUILT_IN = [
    (policy(form=PEERS), '"from"'),
    (policy(From=PEERS, ports=PORTS), '"from"'),
    (policy(to=PEERS, ports=PORTS), "did you mean"),
    (policy(sources=PEERS, ports=PORTS), '"from"'),
    (policy(ports=PORTS, **PEERS[0]), "spec.ingress[0].from[0].podSelector"),
    (policy(**{"from": [{"podSelector": {"app": "api"}}]}), "podSelector would be empty"),
    (policy(**{"from": [{"podSelector": {"matchLabels": {"a": "b"}, "c": "d"}}]}), "matchLabels.c"),
    (deployment("a", resources={"limits": {"cpu": 1}, "memory": "1Gi"}), "resources.limits.memory"),
    (config_map("a", data={"a": "1"}) | {"app.conf": "2"}, "data.app.conf"),
    (policy(**{"from": [{"ipBlock": {"cidr": "::/0", "exclude": ["::1/128"]}}]}), '"except"'),
    (manifest(RBAC, "Role", "a", rules=[{"verbs": ["get"], "only": ["a"]}]), '"resourceNames"'),
    (deployment("a", cmd=["a"]), '"args" or "command"'),
    (deployment("a", securityContext={"runAsUser": 1, "capability": {"x": 1}}), '"capabilities"'),
    (deployment("a", securityContext={"runAsUser": 1, "readOnlyRootFs": True}), '"readOnlyRootFilesystem"'),
    (manifest("v1", "Service", "a", spec={"selector": {"a": "b"}, "tier": "db"}), "spec.selector.tier"),
    (manifest("v1", "Service", "a", spec={"selector": {"a": "b"}, "k8s-app": "a"}), "selector.k8s-app"),
    (manifest("v1", "Service", "a", spec={"selector": {"a": "b"}, "newField": "a"}), ""),
    (config_map("a", data={"a": "1"}) | {"DB_HOST": "db"}, "data.DB_HOST"),
    (deployment("a", spec={"replica": 3}), '"replicas"'),
    (deployment("a", spec={"nodeSelector": {"a": "b"}}), "spec.template.spec.nodeSelector"),
    (deployment("a", pod={"replicas": 3}), "spec.replicas"),
    (deployment("a", pod={"securityContext": {"fsGroup": 1, "privileged": False}}), "containers[0].sec"),
    (deployment("a", runAsNonRoot=True), "containers[0].securityContext.runAsNonRoot"),
    (deployment("a", readiness={"tcpSocket": {"port": 80}}), '"readinessProbe"'),
    (deployment("a", environment=[{"name": "A", "value": "1"}]), '"env"'),
    (deployment("a", **{"$patch": "delete"}), "a patch"),
    (config_map("a", data={"a": "1"}) | {"namespace": "a"}, ""),
    (config_map("a", None) | {"namespace": "a"}, "metadata.namespace"),
    (config_map("a") | {"metadata": {"name": "a", "labels": None, "app": "a"}}, "metadata.labels.app"),
    (config_map("a", stringData={"a": "1"}), "the object would be empty"),
    (manifest(RBAC, "Role", "a", spec={"rules": [{"verbs": ["get"]}]}), "rules, with no spec"),
    (manifest(RBAC, "RoleBinding", "a", roleRef=ROLE_REF), ""),
    (manifest(RBAC, "RoleBinding", "a", roleRef={"name": "a"}, userNames=["a"]), ""),
    (config_map("a", colour="red"), ""),
    (deployment("a", comment="a note"), ""),
    (deployment("a", livenessProbe={"exec": {"command": ["a"], "failureThreshold": 2}}), ""),
    (deployment("a") | {"status": {"replica": 1}}, ""),
]


def test_a_built_in_kind_s_fields_are_judged_by_the_server_s_schema(cluster):
    async def read():
        async with connect(ConnectionOptions(cluster.kubeconfig)) as client:
            kinds = {obj["kind"]: obj["apiVersion"] for obj, _ in BUILT_IN}
            return {k: (await read_schemas(client, Discovery(client), v, {k}))[k] for k, v in kinds.items()}

    by_kind = asyncio.run(read())
    results = [(obj, harms(obj, by_kind[obj["kind"]]), wanted) for obj, wanted in BUILT_IN]
    assert [(obj, found) for obj, found, wanted in results if not agree(found, [wanted])] == []


def refusals(run):
    with pytest.raises(PayloadError) as caught:
        run.wait()
    return [problem.text.partition("unknown field ")[2] for problem in caught.value.problems]


def test_apply_diff_and_start_refuse_by_file_and_line_before_any_write(cluster, ns, tmp_path):
    text = yaml.dump_all([config_map("first", ns, colour="red"), policy(ns, form=PEERS)])
    write_files(tmp_path, {"a.yaml": text})
    colour, form = (text[: text.index(word)].count("\n") + 1 for word in ("colour", "form"))
    writes = cluster.writes()
    for command, *flags in (["apply"], ["diff", "--validate=strict"], ["start", "--validate=strict"]):
        result = cluster.cvo(command, "--payload", tmp_path, *flags, timeout=60)
        assert result.returncode == 2, result.stderr
        typo = 'unknown field spec.ingress[0].form: did you mean "from"?'
        assert f'a.yaml:{form}: networkpolicy "{ns}/only-api": {typo}' in result.stderr
        harmless = f'a.yaml:{colour}: configmap "{ns}/first": unknown field colour'
        assert (harmless in result.stderr) == bool(flags)
    assert cluster.writes() == writes


def test_a_custom_resource_is_judged_by_the_crd_that_it_will_meet(cluster, ns, group):
    old, new = crd(group, having(size=TEXT, zone=TEXT)), crd(group, having(size=TEXT, zones=TEXT))
    typo = widget(group, ns, {"szie": "1"}, annotations=CREATE_ONLY)
    assert refusals(cluster.start("1.0.0", {"10_a": [old, typo]})) == ['spec.szie: did you mean "size"?']
    assert not cluster.get(old)

    was, will_be = widget(group, ns, {"zone": "a"}), widget(group, ns, {"zones": "a"})
    cluster.roll("1.0.0", {"10_a": [old, was]}, strict_fields=True)
    assert refusals(cluster.start("1.0.1", {"10_a": will_be})) == ['spec.zones: did you mean "zone"?']
    assert refusals(cluster.start("1.0.1", {"10_a": [new, was]})) == ['spec.zone: did you mean "zones"?']
    kept = crd(group, having(size=TEXT), annotations=CREATE_ONLY)
    cluster.roll("1.0.1", {"10_a": [kept, was]}, strict_fields=True)
    cluster.roll("1.0.2", {"10_a": [new, will_be]}, strict_fields=True)
    assert cluster.get(was)["spec"] == {"zones": "a"}


def test_a_kind_that_an_operator_brings_is_checked_before_it_is_sent(cluster, ns, group):
    typo = widget(group, ns, {"szie": "1"}, annotations=CREATE_ONLY)
    run = cluster.start("1.0.0", {"10_a": [operator("gate", "1.0.0"), typo]})
    run.blocked("gate")
    cluster.apply(crd(group, having(size=TEXT)))
    cluster.collection(typo)
    cluster.report("gate", "1.0.0")
    assert 'did you mean "size"?' in run.wait("failed").ending["blocked"][0]["detail"]
    assert not cluster.get(typo)


def test_a_resident_refuses_the_update_in_its_status(cluster, ns):
    cluster.roll("1.0.0", {"10_a": config_map("a", ns)})
    cluster.reside("1.0.1", {"10_a": [config_map("b", ns), policy(ns, form=PEERS)]})
    cluster.await_condition("ReleaseAccepted", "spec.ingress[0].form")
    assert cluster.condition("ReleaseAccepted")["status"] == "False"
    assert (cluster.history(), cluster.get(config_map("b", ns))) == ([("1.0.0", "Completed")], None)


def test_a_skipped_hook_is_neither_validated_nor_run_nor_pruned(cluster, ns):
    hook = {"helm.sh/hook": "pre-delete"}
    cluster.roll("1.0.0", {"10_a": [config_map("app", ns), config_map("script", ns)]})
    hooks = [config_map("script", ns, annotations=hook), job("uninstall", ns, annotations=hook, imag="a")]
    run = cluster.roll("1.0.1", {"10_a": [config_map("app", ns), *hooks]}, prune=True)
    assert f'skipping job "{ns}/uninstall"' in run.warnings
    assert [bool(cluster.get(obj)) for obj in hooks] == [True, False]
