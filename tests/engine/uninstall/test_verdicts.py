"""What an uninstall deletes and keeps, and in what order, for made-up surveys."""

from copy import deepcopy

import pytest

from cvo.engine.uninstall import order, own_state
from cvo.engine.uninstall.delete_hooks import sign_of_hooks
from cvo.engine.uninstall.model import LEFT_ANNOTATION, Phase, Survey
from cvo.engine.uninstall.verdicts import decide
from cvo.kube.resources import Resource
from cvo.objects import Identity, Kind
from cvo.payload.hooks import Hook
from cvo.payload.layout import File
from cvo.payload.manifests import Manifest
from cvo.payload.task import Excluded, Task
from cvo.plan.graph import Mode, of_components
from cvo.plan.model import Plan
from cvo.state.inventory import InventoryEntry
from cvo.state.journal_format import Journal
from cvo.state.names import DEFAULT_REF, ReleaseRef
from cvo.state.other_releases import ReleaseContents
from tests.support.api import HOME
from tests.support.manifests import (
    claim,
    config_map,
    crd,
    deployment,
    job,
    manifest,
    namespace,
    operator,
    secret,
    webhook_for_secrets,
    workload,
)

KEEP = {"helm.sh/resource-policy": "keep"}
RBAC = "rbac.authorization.k8s.io/v1"
WIDGETS = "widgets.example.com"


def thing(name, ns="ns"):
    return manifest("example.com/v1", "Widget", name, ns)


def live(obj, *owners, manager=None, **metadata):
    """As the server has it. Its UID is its name."""
    obj = deepcopy(obj)
    references = [{**each, "name": (n := each["metadata"]["name"]), "uid": n} for each in owners]
    fields = [{"manager": manager, "operation": "Apply", "fieldsV1": {"f:spec": {}}}] if manager else []
    own = {"uid": obj["metadata"]["name"], "ownerReferences": references, "managedFields": fields}
    obj["metadata"] |= own | {"creationTimestamp": "2026-01-01T00:00:00Z"} | metadata
    return obj


def task_of(obj, level, index=1, component=None, skip=None, **fields):
    file = File(f"{level}.yaml", str(level), component or f"at-{level}")
    found = Manifest(Identity.of(obj), obj["apiVersion"], {}, file, 1, b"{}", **fields)
    return Task(
        **{k: getattr(Excluded.of(found, ""), k) for k in Excluded.__struct_fields__ if k != "why"},
        index=index,
        total=0,
        skip=skip,
        hook=found.hook,
        made_up=bool(found.made_up),
    )


def plan_of(tasks, excluded=()):
    settings = dict.fromkeys(("image", "profile", "exclude", "feature_set"), "")
    return Plan(
        version="1.0.0",
        feature_gates=(),
        unmanaged=(),
        tasks=tuple(tasks),
        excluded=excluded,
        mode=Mode.INSTALL,
        attempt=0,
        graph=of_components(tasks, by_levels=True),
        has_components=True,
        **settings,
    )


class World:
    def __init__(self):
        self.objects, self.tasks, self.inventory, self.facts = {}, [], {}, {}

    def add(self, obj, *owners, **metadata):
        """Someone else's."""
        self.objects[Identity.of(obj)] = live(obj, *owners, **metadata)
        return obj

    def ours(self, obj, level=10, entry=None, task=None, **metadata):
        """With no level, an earlier release had it."""
        fields = {"uid": obj["metadata"]["name"], "created": True} | (entry or {})
        blank = {"resource_version": "", "digest": "", "deleted": False, "succeeded": False}
        self.inventory[Identity.of(obj)] = InventoryEntry(obj["apiVersion"], "", **blank, **fields)
        if level:
            self.tasks.append(task_of(obj, level, len(self.tasks) + 1, **(task or {})))
        return self.add(obj, **metadata)

    def written_by(self, obj, *workloads):
        self.objects[Identity.of(obj)]["metadata"]["finalizers"] = ["example.com/cleanup"]
        self.facts.setdefault("writers", {})[Identity.of(obj)] = frozenset(map(Identity.of, workloads))

    def survey(self):
        resources = {
            key.type: Resource(obj["apiVersion"], key.kind, f"{key.kind.lower()}s", bool(key.namespace))
            for key, obj in ({Identity.of(thing("any")): thing("any")} | self.objects).items()
        }
        journal = Journal(plan_of(self.tasks), self.inventory)
        return Survey(DEFAULT_REF, journal, self.objects, resources, **self.facts)

    def kept(self, *, delete_data=False):
        verdicts = decide(self.survey(), delete_data=delete_data)
        assert not verdicts.staying.keys() & verdicts.followers.keys()
        return {identity.name: member.why for identity, member in verdicts.staying.items()}

    def order(self, *hooks, delete_data=False):
        survey, names = self.survey(), []
        for step in order.steps(survey, decide(survey, delete_data=delete_data), hooks):
            names += [member.identity.name for member in step.members]
            if step.phase is not Phase.HOOK_LEFTOVERS:
                names += [f"{step.phase.name}:{component}" for component in step.components]
        return " ".join(names)


@pytest.fixture
def world():
    return World()


def database(name="db", **spec):
    return workload("StatefulSet", name, "ns", spec={"volumeClaimTemplates": [claim("data", None)], **spec})


@pytest.mark.parametrize(
    ("settings", "why"),
    [
        ({}, None),
        ({"level": None}, None),
        ({"level": None, "entry": {"hook": True}}, None),
        ({"level": None, "entry": {"hook": True, "uid": ""}}, None),
        ({"entry": {"created": False, "taken_from": "Helm"}}, None),
        ({"entry": {"created": False}, "annotations": {LEFT_ANNOTATION: "it"}}, None),
        ({"entry": {"created": False}, "annotations": {LEFT_ANNOTATION: "original"}}, "did not create"),
        ({"entry": {"uid": "earlier"}}, "a later one of that name"),
        ({"task": {"skip": "unmanaged, by --unmanaged"}}, "unmanaged"),
        ({"level": None, "entry": {"unmanaged": True}}, "unmanaged"),
        ({"annotations": KEEP}, "marked to be kept"),
        ({"manager": "kustomize-controller"}, "Flux manages it now"),
        ({"manager": "cvo-release-shop"}, 'the release "shop" manages it now'),
    ],
)
@pytest.mark.parametrize("delete_data", [False, True])
def test_only_what_is_still_ours_goes_and_what_stays_keeps_its_namespace(world, settings, why, delete_data):
    world.ours(namespace("ns"))
    world.ours(config_map("it", "ns"), **settings)
    kept = world.kept(delete_data=delete_data)
    assert kept.keys() == ({"it", "ns"} if why else set())
    assert not why or why in kept["it"]


def test_an_override_leaves_an_object_alone_even_if_no_rollout_has_seen_it(world):
    world.ours(config_map("it", "ns"))
    world.facts["overrides"] = ({"kind": "ConfigMap", "namespace": "ns", "name": "it", "unmanaged": True},)
    assert "spec.overrides" in world.kept()["it"]


@pytest.mark.parametrize(
    ("inside", "metadata", "kept", "kept_with_flag"),
    [
        (config_map("kube-root-ca.crt", "ns"), {}, set(), set()),
        (manifest("coordination.k8s.io/v1", "Lease", "leader", "ns"), {}, set(), set()),
        (secret("theirs", "ns"), {"deletionTimestamp": "now"}, set(), set()),
        (secret("theirs", "ns"), {}, {"ns"}, set()),
        (manifest("v1", "Pod", "theirs", "ns"), {}, {"ns"}, set()),
        (thing("theirs", "elsewhere"), {}, {WIDGETS}, set()),
        (thing("theirs"), {}, {"ns", WIDGETS}, set()),
        (thing("theirs"), {"annotations": KEEP}, {"ns", WIDGETS}, {"ns", WIDGETS}),
        (thing("theirs"), {"manager": "helm"}, {"ns", WIDGETS}, {"ns", WIDGETS}),
        (thing("theirs"), {"manager": "cvo-release-shop"}, {"ns", WIDGETS}, {"ns", WIDGETS}),
    ],
)
def test_what_a_namespace_or_crd_holds_decides_whether_it_goes(world, inside, metadata, kept, kept_with_flag):
    world.ours(namespace("ns"))
    world.ours(crd("example.com"))
    world.add(secret("made-for-ours", "ns"), world.ours(thing("ours")))
    world.add(inside, **metadata)
    assert world.kept().keys() == kept
    assert world.kept(delete_data=True).keys() == kept_with_flag


def test_what_may_hold_a_kind_that_cannot_be_listed_stays(world):
    world.ours(namespace("ns"))
    world.ours(crd("example.com"))
    world.facts["unlisted"] = {Kind("example.com", "Widget"): "its conversion webhook is down"}
    assert world.kept(delete_data=True).keys() == {"ns", WIDGETS}


@pytest.mark.parametrize("is_readable", [True, False])
def test_what_another_release_shares_stays_even_with_the_flag(world, is_readable):
    shared = [world.ours(namespace("ns")), world.ours(crd("example.com"))]
    world.ours(config_map("own", "ns"))
    listing = Journal(plan_of([task_of(each, 10) for each in shared]))
    shop = ReleaseRef("shop")
    journal = listing if is_readable else Journal(unreadable={shop.journal("plan"): "damaged"})
    world.facts["others"] = {shop: ReleaseContents(shop, journal)}
    kept = world.kept(delete_data=True)
    assert kept.keys() == {"ns", WIDGETS}
    assert '"shop"' in kept["ns"]


def test_a_stand_in_goes_if_the_release_uses_it(world):
    for each in (namespace("ns"), namespace("unrelated"), crd("example.com")):
        world.add(each, labels={"cvo/stand-in": "true"})
    world.ours(thing("ours"))
    assert world.order() == f"ours {WIDGETS} ns"


def test_claims_stay_with_the_password_that_a_chart_made_up(world):
    world.ours(secret("password", "ns"), task={"made_up": (("data", "key"),)})
    world.ours(secret("given", "ns"))
    world.ours(secret("far", "elsewhere"), task={"made_up": (("data", "key"),)})
    world.ours(database())
    world.add(claim("data-db-0", "ns"))
    world.add(claim("data-db-of-another-0", "ns"))
    assert world.kept().keys() == {"password", "data-db-0"}
    assert all(each.is_for_data for each in decide(world.survey(), delete_data=False).staying.values())
    assert world.order(delete_data=True) == "db far given password data-db-0"


def test_the_owner_of_a_claim_stays_however_far_up_it_is(world):
    owner = world.ours(thing("owner"))
    world.add(claim("data", "ns"), world.add(config_map("between", "ns"), owner))
    pod = world.add(manifest("v1", "Pod", "pod", "ns"), world.ours(deployment("web", "ns")))
    world.add(claim("ephemeral", "ns"), pod)
    assert world.kept() == {"owner": 'it owns persistentvolumeclaim "ns/data"'}
    assert world.kept(delete_data=True) == {}


@pytest.mark.parametrize(("policy", "goes"), [("Delete", True), ("Retain", False)])
def test_the_volume_that_would_go_with_a_claim_is_shown(world, policy, goes):
    world.ours(claim("data", "ns"))
    spec = {"claimRef": {"uid": "data"}, "persistentVolumeReclaimPolicy": policy}
    notes = {"pv.kubernetes.io/provisioned-by": "example.com"}
    volume = world.add(manifest("v1", "PersistentVolume", "volume", annotations=notes, spec=spec))
    assert (Identity.of(volume) in decide(world.survey(), delete_data=True).followers) == goes


def test_a_claim_that_has_a_second_owner_holds_nothing_back(world):
    world.add(claim("data", "ns"), world.ours(thing("ours")), world.add(thing("theirs")))
    assert world.kept() == {}


def test_a_custom_resource_stays_if_it_owns_the_password_of_a_claim_that_stays(world):
    owner = world.ours(thing("owner"))
    world.add(database(), owner)
    world.add(secret("password", "ns"), owner)
    world.add(claim("data-db-0", "ns"))
    assert world.kept().keys() == {"owner", "data-db-0"}
    assert world.order(delete_data=True) == "owner data-db-0"


def test_a_stateful_set_that_would_take_its_claims_stays_with_what_it_needs(world):
    world.ours(config_map("settings", "ns"))
    world.ours(config_map("unused", "ns"))
    deleting = database(persistentVolumeClaimRetentionPolicy={"whenDeleted": "Delete"})
    deleting["spec"]["template"]["spec"]["containers"][0]["envFrom"] = [
        {"configMapRef": {"name": "settings"}}
    ]
    world.ours(deleting)
    assert world.kept().keys() == {"db", "settings"}
    assert world.kept(delete_data=True) == {}


def test_a_claim_that_someone_else_s_pod_uses_stays_even_with_the_flag(world):
    world.ours(manifest("v1", "PersistentVolume", "volume"))
    world.ours(claim("data", "ns") | {"spec": {"volumeName": "volume"}})
    world.add(
        deployment(
            "theirs",
            "ns",
            pod={"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]},
        )
    )
    assert world.kept(delete_data=True).keys() == {"data", "volume"}


def test_an_operator_stays_for_the_finalizers_of_others_unless_those_go_first(world):
    account = {"kind": "ServiceAccount", "namespace": "ns", "name": "default"}
    binding = {"subjects": [account], "roleRef": {"kind": "ClusterRole", "name": "role"}}
    world.ours(crd("example.com"), 5)
    world.ours(manifest(RBAC, "ClusterRole", "role"), 5)
    world.ours(manifest(RBAC, "ClusterRoleBinding", "binding", **binding), 5)
    world.ours(config_map("settings", "ns"))
    controller = world.ours(deployment("operator", "ns"))
    world.ours(deployment("dashboard", "ns"))
    world.ours(webhook_for_secrets("hook"))
    world.ours(config_map("app", "ns"), 20)
    world.written_by(world.add(thing("theirs", "elsewhere")), controller)
    assert world.kept().keys() == {WIDGETS, "role", "binding", "settings", "operator"}
    assert world.order(delete_data=True).startswith("theirs app hook dashboard operator settings")


def test_levels_go_in_reverse_and_in_each_what_is_needed_goes_last(world):
    for each in (namespace("ns"), crd("example.com"), operator("gate", "1"), claim("data", "ns")):
        world.ours(each)
    world.ours(secret("of-hook", "ns"), entry={"hook": True})
    for each in (config_map("first", "ns"), deployment("pods", "ns"), config_map("second", "ns")):
        world.ours(each)
    world.ours(webhook_for_secrets("hook"))
    world.ours(thing("custom"))
    world.ours(config_map("later", "ns"), 20)
    world.ours(thing("dropped"), None)
    hooks = [task_of(job("hook", "ns"), 10, hook=Hook(post, True, False, False)) for post in (False, True)]
    assert world.order(*hooks, delete_data=True).split() == [
        *("dropped", "later", "PRE_HOOKS:at-10", "custom", "hook", "pods", "second", "first", "data"),
        *("POST_HOOKS:at-10", "of-hook", "gate", WIDGETS, "ns"),
    ]


def test_an_object_with_a_finalizer_goes_before_an_operator_of_a_later_level_and_after_its_hooks(world):
    held, plain = world.ours(thing("held")), world.ours(secret("plain", "ns"))
    world.ours(thing("free"))
    controller = world.ours(deployment("operator", "ns"), 20)
    world.ours(config_map("last", "ns"), 30)
    world.written_by(held, controller)
    world.written_by(plain, controller)
    hook = task_of(job("hook", "ns"), 10, hook=Hook(False, True, False, False))
    assert world.order(hook) == "last PRE_HOOKS:at-10 held plain operator free"


def test_what_a_pod_of_an_earlier_level_uses_waits_for_it(world):
    world.ours(deployment("early", "ns", envFrom=[{"configMapRef": {"name": "late"}}]))
    world.ours(config_map("late", "ns"), 20)
    assert world.order() == "early late"


@pytest.mark.parametrize(
    ("answers", "names"), [(True, "last ns server checker"), (False, "ns last server checker")]
)
def test_a_webhook_goes_before_its_server_and_at_once_if_that_is_down(world, answers, names):
    webhook = world.ours(webhook_for_secrets("ns"))
    world.ours(manifest("v1", "Service", "checker", "ns", spec={"selector": {"app": "server"}}), 20)
    world.ours(deployment("server", "ns"), 20)
    world.ours(config_map("last", "ns"), 30)
    world.facts["unanswered"] = frozenset() if answers else frozenset({Identity.of(webhook)})
    assert world.order() == names


def test_a_policy_is_unbound_before_anything_that_it_could_deny(world):
    world.ours(manifest("admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicyBinding", "binding"))
    world.ours(thing("later"), 20)
    assert world.order() == "binding later"


def lease(holder):
    return manifest("coordination.k8s.io/v1", "Lease", "shop", HOME, spec={"holderIdentity": holder})


@pytest.mark.parametrize(
    ("other", "kept"),
    [
        (lease(""), ""),
        (lease("starting"), "clusteroperators clusterversions openshift"),
        (
            manifest("config.openshift.io/v1", "ClusterVersion", "shop"),
            "clusteroperators clusterversions openshift",
        ),
        (deployment("cvo", HOME), "clusteroperators clusterversions openshift"),
        (secret("pull", HOME), "openshift"),
        (operator("theirs", "1"), "clusteroperators"),
    ],
)
def test_what_all_releases_share_goes_only_if_nothing_else_uses_it(other, kept):
    rest = {each: {"metadata": {}} for each in own_state.SHARED} | {Identity.of(other): other}
    reasons = own_state.why_shared_stays(rest)
    assert [
        key.name.replace("-", ".").partition(".")[0] for key, why in reasons.items() if why
    ] == kept.split()


@pytest.mark.parametrize(
    ("why", "sign"),
    [
        ("it is marked helm.sh/hook: test,post-delete, which is no part of an install", "has delete hooks"),
        ("it is a hook, and not for an update", "has hooks, which may be delete hooks too"),
        ("it is marked helm.sh/hook: test, which is no part of an install", ""),
    ],
)
def test_the_plan_says_whether_the_stored_payload_is_needed(why, sign):
    left_out = Manifest(Identity.of(job("hook")), "batch/v1", {}, File("a.yaml", "10", "app"), 1, b"{}")
    plan = plan_of([task_of(config_map("it"), 10)], (Excluded.of(left_out, why),))
    assert sign_of_hooks(plan) == sign
