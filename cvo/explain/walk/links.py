"""The links that lead away from an object that has a problem."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace

from cvo.explain import evidence
from cvo.explain.detector_context import Analysis
from cvo.explain.needs import ANY_KIND, ObjectList
from cvo.explain.snapshot import POOL, WEBHOOKS
from cvo.explain.walk.message_names import mentions, webhooks_in, words_in
from cvo.explain.walk.node_problems import update_error
from cvo.explain.walk.pod_problems import refusal_of_pods
from cvo.explain.walk.spec_references import BUDGET, spec_references
from cvo.explain.walk.steps import Link, LinkType
from cvo.health.built_in import class_of
from cvo.health.pods import creation_time, selects, suspects
from cvo.objects import (
    API_SERVICE,
    CLAIM,
    CLUSTER_OPERATOR,
    CRD,
    JOB,
    NAMESPACE,
    NODE,
    POD,
    REPLICA_SET,
    SERVICE,
    STORAGE_CLASS,
    VOLUME,
    WORKLOADS,
    Identity,
    Json,
    Kind,
    condition,
    dig,
    explanation,
    is_terminating,
    mappings,
)
from cvo.payload.kinds import is_built_in
from cvo.payload.pod_references import mounted

Links = Callable[[Analysis, Json, Link | None], Iterator[Link]]
"""It is also given the link by which the object was reached."""

_REMAINING = re.compile(r"([a-z0-9]+)\.([-.a-z0-9]*) has \d+ resource instances")
_OFTEN_OWNED = (*sorted(WORKLOADS), JOB, CLAIM, POD)
_SHARED_NAMESPACES = ("default", "kube-system")
"""What is in these says nothing of one operator."""


def links_of(analysis: Analysis, obj: Json, came_by: Link | None) -> Iterator[Link]:
    kind = Identity.of(obj).type
    if is_terminating(obj) and kind != POD:
        return _of_terminating(analysis, obj)
    if kind in _BY_KIND or not is_built_in(kind):
        return _BY_KIND.get(kind, _of_custom_resource)(analysis, obj, came_by)
    return iter(())


def named_in(analysis: Analysis, text: str, namespace: str, *, certain: bool = False) -> Iterator[Link]:
    snapshot = analysis.snapshot
    for name in webhooks_in(text):
        for configuration in snapshot.ask_all(*WEBHOOKS):
            if any(hook.get("name") == name for hook in mappings(configuration, "webhooks")):
                yield Link(LinkType.WEBHOOK, Identity.of(configuration), note=name)
    for target, says_absent, sentence in mentions(text, namespace):
        if placed := analysis.placed(target):
            yield Link(LinkType.MESSAGE, placed, certain or says_absent, says_absent, sentence)
    words = words_in(text)
    for node in snapshot.of(NODE):
        if node["metadata"]["name"] in words:
            yield Link(LinkType.MESSAGE, Identity.of(node), certain=False)


def _of_workload(analysis: Analysis, workload: Json, _: Link | None) -> Iterator[Link]:
    if refusal := refusal_of_pods(analysis, workload):
        yield from named_in(analysis, refusal, Identity.of(workload).namespace, certain=True)
    for pod in suspects(analysis.snapshot.ask_pods_of(workload)):
        yield Link(LinkType.OWNER, Identity.of(pod))


def _of_pod(analysis: Analysis, pod: Json, _: Link | None) -> Iterator[Link]:
    namespace, node = Identity.of(pod).namespace, dig(pod, "spec", "nodeName")
    if node in analysis.snapshot.down_nodes:
        yield Link(LinkType.NODE, Identity(*NODE, "", node))
    elif dig(pod, "status", "phase") == "Pending":
        for volume in mappings(pod, "spec", "volumes"):
            made_for_it = f"{pod['metadata']['name']}-{volume.get('name')}" if volume.get("ephemeral") else ""
            if claim := dig(volume, "persistentVolumeClaim", "claimName") or made_for_it:
                yield Link(LinkType.SPEC, Identity(*CLAIM, namespace, claim), required=not made_for_it)
        for needed, optional in mounted(pod) if node else ():
            if not optional:
                yield Link(LinkType.SPEC, needed, required=True)


def _of_claim(_analysis: Analysis, claim: Json, _: Link | None) -> Iterator[Link]:
    if volume := dig(claim, "spec", "volumeName"):
        yield Link(LinkType.SPEC, Identity(*VOLUME, "", volume), required=True)
    elif name := class_of(claim):
        yield Link(LinkType.SPEC, Identity(*STORAGE_CLASS, "", name), required=True)


def _of_service(analysis: Analysis, service: Json, _: Link | None) -> Iterator[Link]:
    """To the workloads, since there may be no pods."""
    if labels := dig(service, "spec", "selector"):
        pod_labels = tuple(sorted((key, str(value)) for key, value in labels.items()))
        for kind in sorted(WORKLOADS):
            wanted = ObjectList(kind, Identity.of(service).namespace, pod_labels=pod_labels)
            for workload in analysis.snapshot.ask_list(wanted):
                yield Link(LinkType.SELECTOR, Identity.of(workload), required=True)


def _of_webhooks(_analysis: Analysis, configuration: Json, came_by: Link | None) -> Iterator[Link]:
    for hook in mappings(configuration, "webhooks"):
        if came_by and hook.get("name") == came_by.note:
            yield from _to_service(dig(hook, "clientConfig", "service"))


def _to_service(reference: object) -> Iterator[Link]:
    if name := dig(reference, "name"):
        yield Link(LinkType.SPEC, Identity(*SERVICE, str(dig(reference, "namespace")), name), required=True)


def _of_node(analysis: Analysis, node: Json, _: Link | None) -> Iterator[Link]:
    """A node that cannot be drained has a pod that a budget protects."""
    if not re.search("drain|evict", update_error(node)):
        return
    snapshot, name = analysis.snapshot, node["metadata"]["name"]
    for budget in snapshot.ask_all(BUDGET):
        if dig(budget, "status", "disruptionsAllowed") == 0 and dig(budget, "status", "expectedPods"):
            pods = snapshot.ask_selected(budget, fields=f"spec.nodeName={name}")
            if here := [pod for pod in pods if dig(pod, "spec", "nodeName") == name]:
                yield Link(LinkType.SELECTOR, Identity.of(budget), note=str(Identity.of(here[0])))


def _of_budget(analysis: Analysis, budget: Json, _: Link | None) -> Iterator[Link]:
    for pod in analysis.snapshot.ask_selected(budget):
        yield Link(LinkType.SELECTOR, Identity.of(pod))


def _of_pool(analysis: Analysis, pool: Json, _: Link | None) -> Iterator[Link]:
    yield from named_in(analysis, evidence.complaints(pool), "", certain=True)
    for node in analysis.snapshot.of(NODE):
        if (selector := dig(pool, "spec", "nodeSelector")) and selects(selector, node):
            yield Link(LinkType.SELECTOR, Identity.of(node))


def _of_operator(analysis: Analysis, operator: Json, _: Link | None) -> Iterator[Link]:
    snapshot, identity = analysis.snapshot, Identity.of(operator)
    own, gate = analysis.workloads_of(identity), analysis.progress.task_of(identity)
    yield from (Link(LinkType.OPERATOR, workload) for workload in own)
    yield from _related(analysis, operator)
    yield from named_in(analysis, evidence.complaints(operator), "")
    for namespace in analysis.namespaces_of(identity):
        if namespace not in _SHARED_NAMESPACES:
            lists = [ObjectList(kind, namespace, if_few=True) for kind in sorted(WORKLOADS)]
            lists.append(ObjectList(POD, namespace, owner="Node"))
            for near in (Identity.of(each) for wanted in lists for each in snapshot.ask_list(wanted)):
                task = analysis.progress.task_of(near)
                if near not in own and not (
                    task and gate and task not in analysis.progress.graph.chain_of(gate)
                ):
                    yield Link(LinkType.RELATED, near, certain=False)


def _of_custom_resource(analysis: Analysis, obj: Json, _: Link | None) -> Iterator[Link]:
    identity, snapshot = Identity.of(obj), analysis.snapshot
    said = "\n".join([evidence.complaints(obj), *map(explanation, snapshot.ask_warnings_about(obj)[:2])])
    references = list(spec_references(obj))
    for target, field, is_input in references:
        if placed := analysis.placed(target):
            named = target.name in words_in(said)
            yield Link(LinkType.SPEC, placed, named, is_input or named, field)
    inputs = {each.target.name for each in references}
    for link in named_in(analysis, said, identity.namespace):
        # A workload that its controller has not made yet is a symptom.
        is_its_own = link.target.type in (*WORKLOADS, JOB, POD) and link.target.name not in inputs
        yield replace(link, required=False) if is_its_own else link
    kinds = (
        *(kind for kind in _OFTEN_OWNED if identity.namespace or kind != POD),
        Kind(identity.group, ANY_KIND),
    )
    for kind in kinds if (uid := obj["metadata"].get("uid")) else ():
        owned = sorted(snapshot.ask_list(ObjectList(kind, identity.namespace, owner=uid)), key=creation_time)
        for each in owned[-1:] if kind == JOB else owned:  # Earlier Jobs are history.
            yield Link(LinkType.OWNER, Identity.of(each))
    yield from _related(analysis, obj)
    yield from _to_controller(analysis, identity)


def _related(analysis: Analysis, obj: Json) -> Iterator[Link]:
    reported = evidence.complaints(obj)
    for identity, related in analysis.snapshot.ask_related(obj).items():
        # An operator copies the conditions of its own configuration. They are the symptom again, not a cause.
        is_own_configuration = identity.name == "cluster" and not identity.namespace
        is_echo = all(str(c.get("message")) in reported for c in evidence.bad_conditions(related))
        if not (is_own_configuration and is_echo):
            yield Link(LinkType.RELATED, identity, certain=False)


def _to_controller(analysis: Analysis, identity: Identity) -> Iterator[Link]:
    for workload in analysis.controllers_of(identity.type):
        yield Link(LinkType.OPERATOR, workload, certain=False, required=True)


def _of_terminating(analysis: Analysis, obj: Json) -> Iterator[Link]:
    identity, inside = Identity.of(obj), list[ObjectList]()
    if identity.type == NAMESPACE:
        remaining = _REMAINING.findall(str(condition(obj, "NamespaceContentRemaining").get("message")))
        inside = [
            ObjectList(Kind(group, plural), identity.name, terminating=True) for plural, group in remaining
        ]
        if failure := str(condition(obj, "NamespaceDeletionDiscoveryFailure").get("message") or ""):
            for service in analysis.snapshot.ask_all(API_SERVICE):
                if f"{dig(service, 'spec', 'group')}/{dig(service, 'spec', 'version')}:" in failure:
                    yield Link(LinkType.MESSAGE, Identity.of(service))
    elif identity.type == CRD:
        inside = [ObjectList(Kind(obj["spec"]["group"], obj["spec"]["names"]["kind"]), terminating=True)]
    elif not is_built_in(identity.type):
        yield from _to_controller(analysis, identity)
    for each in inside:
        for held in analysis.snapshot.ask_list(each):
            yield Link(LinkType.CONTENT, Identity.of(held))


_BY_KIND: dict[Kind, Links] = {
    **dict.fromkeys((*WORKLOADS, JOB, REPLICA_SET), _of_workload),
    **dict.fromkeys(WEBHOOKS, _of_webhooks),
    API_SERVICE: lambda _analysis, service, _: _to_service(dig(service, "spec", "service")),
    BUDGET: _of_budget,
    CLAIM: _of_claim,
    CLUSTER_OPERATOR: _of_operator,
    NODE: _of_node,
    POD: _of_pod,
    POOL: _of_pool,
    SERVICE: _of_service,
}
