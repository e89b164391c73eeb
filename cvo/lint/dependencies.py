"""Rules on what a manifest needs: it comes too late, or never."""

from collections.abc import Iterator

from cvo.health.registry import waits_for_pods
from cvo.lint import needs
from cvo.lint.context import LintContext
from cvo.lint.deadlocks import Ordering, Wait
from cvo.lint.findings import Code, LintFinding
from cvo.objects import CLUSTER_OPERATOR, CONFIG_MAP, CRD, JOB, NAMESPACE, FieldPath, Identity, Kind, dig
from cvo.payload.kinds import Definition, is_built_in_and_namespaced
from cvo.payload.manifests import Manifest
from cvo.payload.task import Task
from cvo.plan.dependencies import CA_INJECTORS

_CODES = {
    NAMESPACE: Code.LATE_NAMESPACE,
    CRD: Code.LATE_CRD,
    needs.SERVICE_ACCOUNT: Code.LATE_SERVICE_ACCOUNT,
}


def late_suppliers(subject: LintContext) -> Iterator[LintFinding]:
    """An install starts from nothing, so being stuck there is sure. An update may find the object there."""
    waits = dict(_waits(subject))
    orders = [(order, order.circles(list(waits))) for order in (subject.install, subject.update)]
    for wait, field in waits.items():
        for order, circles in orders:
            if order.is_stuck(wait) or wait in circles:
                yield _late(subject, order, wait, field, circles.get(wait))
                break


def _waits(subject: LintContext) -> Iterator[tuple[Wait, FieldPath]]:
    for need in needs.namespaces(subject):
        if supplier := subject.suppliers.get(need.needed):
            yield Wait(need.task, supplier, by_pods=False), need.field
    for task in subject.applied:
        kind = task.type
        if kind not in needs.GIVEN_KINDS and kind in subject.plan.crds:
            yield Wait(task, subject.plan.crds[kind], by_pods=False), ("kind",)
    for need in needs.of_pods(subject):
        # The server refuses a bare Pod whose ServiceAccount is absent.
        refused = need.task.kind == "Pod" and need.needed.type == needs.SERVICE_ACCOUNT
        if (supplier := subject.suppliers.get(need.needed)) and (
            refused or _waits_for_pods(subject, need.task)
        ):
            yield Wait(need.task, supplier, by_pods=not refused), need.field


def _waits_for_pods(subject: LintContext, task: Task) -> bool:
    return waits_for_pods(task.type, subject.payload.body(task))


def _late(
    subject: LintContext, order: Ordering, wait: Wait, field: FieldPath, circle: Wait | None
) -> LintFinding:
    manifest, supplier = subject.payload.manifest(wait.task), subject.payload.manifest(wait.supplier)
    sure = order is subject.install
    outcome = "hangs" if wait.by_pods or circle else "fails"
    where = (
        f"in a chain that itself waits for {circle.supplier.identity}"
        if circle
        else _whereabouts(subject, order, wait)
    )
    effect = f"an install {outcome}" if sure else f"an update {outcome} if the cluster lacks it"
    advice = f"Move {supplier.source} ahead of {manifest.file.name}"
    if supplier.file == manifest.file:
        advice = f"Move the manifest on line {supplier.line} ahead of this one"
    if not sure:
        advice += ", unless every release that updates to this one has it"
    code = _CODES.get(supplier.identity.type, Code.LATE_MOUNT)
    if code is Code.LATE_MOUNT:
        advice += ", or mark the reference `optional: true`"
    message = f"needs {supplier.identity}, which comes {where}, so {effect}"
    cause = f"{supplier.file.level} {supplier.file.component}"
    return subject.finding(code, manifest, field, message, f"{advice}.", sure=sure, cause=cause)


def _whereabouts(subject: LintContext, order: Ordering, wait: Wait) -> str:
    task, supplier = wait.task, wait.supplier
    if order.graph.node_of[supplier].chain == order.graph.node_of[task].chain:
        holder = order.holder(wait)
        behind = f", behind {holder.identity}" if holder and holder is not task else ""
        return f"later in the same chain{behind}"
    level, own = supplier.level, task.level
    if order.graph.by_levels and level and level != own:
        return f"later, at run level {level}"
    between = subject.payload.tasks[task.index : supplier.index]
    job = next((other for other in between if other.type == JOB), None)
    return f"later, behind {job.identity}" if job else "later"


def late_injectors(subject: LintContext) -> Iterator[LintFinding]:
    for need in needs.of_pods(subject):
        supplier = subject.suppliers.get(need.needed)
        if not supplier or need.needed.type != CONFIG_MAP or not _waits_for_pods(subject, need.task):
            continue
        body = subject.payload.body(supplier)
        if isinstance(data := body.get("data"), dict) and any(data.values()):
            continue  # It brings a bundle to start with.
        for mark, name in CA_INJECTORS.items():
            marked = "true" in (dig(body, "metadata", part, mark) for part in ("labels", "annotations"))
            injector = subject.suppliers.get(Identity(*CLUSTER_OPERATOR, "", name))
            if marked and injector and _is_at_a_later_level(subject, injector, need.task):
                yield subject.finding(
                    Code.LATE_INJECTOR,
                    subject.payload.manifest(need.task),
                    need.field,
                    f"mounts {need.needed}, which is empty until the {name} operator fills it; that operator "
                    f"is at run level {injector.level}, which an update reaches later",
                    "Make the workload healthy with no bundle and mark the reference `optional: true`, "
                    "or ship the ConfigMap one release before it is needed.",
                    cause=name,
                )


def _is_at_a_later_level(subject: LintContext, later: Task, task: Task) -> bool:
    differs = later.level != task.level
    return differs and subject.update.graph.waits_for(later, task)


def missing_suppliers(subject: LintContext) -> Iterator[LintFinding]:
    """What the release has no manifest for may be the cluster's, or an operator's. What it drops is not."""
    dropped = dict(_dropped(subject))
    kinds = {Definition.of(m.body()).kind: m.identity for m, _ in dropped.values() if _defines_a_kind(m)}
    custom = (
        needs.Need(task, ("kind",), kinds[kind])
        for task in subject.applied
        if (kind := task.type) in kinds and kind not in needs.GIVEN_KINDS
    )
    for need in (*needs.namespaces(subject), *custom, *needs.of_pods(subject)):
        needed = need.needed
        if needed in subject.suppliers:
            continue
        if needed in dropped:
            manifest, why = dropped[needed]
            message = f"needs {needed}, but {manifest.source} is not applied: {why}"
            advice = "Give the two manifests the same release annotations, unless something else creates it."
        elif _is_a_forgotten_account(subject, needed):
            message = f"needs {needed}, which no manifest creates"
            advice = "Add the ServiceAccount or correct the name, unless an operator creates it."
        else:
            continue
        yield subject.finding(
            Code.MISSING_DEPENDENCY,
            subject.payload.manifest(need.task),
            need.field,
            message,
            advice,
            cause=needed.ref,
        )


def _defines_a_kind(manifest: Manifest) -> bool:
    return manifest.identity.type == CRD and not manifest.deletes


def _is_a_forgotten_account(subject: LintContext, needed: Identity) -> bool:
    """In a namespace that the release creates, the cluster has none of its own."""
    return (
        needed.type == needs.SERVICE_ACCOUNT
        and needed.namespace in subject.plan.namespaces
        and needed not in subject.unmanaged
    )


def _dropped(subject: LintContext) -> Iterator[tuple[Identity, tuple[Manifest, str]]]:
    for manifest, why in subject.payload.excluded:
        identity = manifest.identity
        if not identity.namespace and is_built_in_and_namespaced(identity.type):
            identity = identity._replace(namespace=subject.payload.selection.namespace)
        if not manifest.deletes and identity not in subject.unmanaged:
            yield identity, (manifest, why)
    for task in subject.payload.tasks:
        if task.disabled or (task.delete and not task.skip):
            yield task.identity, (subject.payload.manifest(task), task.skip or "it is marked for deletion")


def unserved_versions(subject: LintContext) -> Iterator[LintFinding]:
    served: dict[Kind, list[str]] = {}
    for task in subject.applied:
        if task.type == CRD:
            definition = Definition.of(subject.payload.body(task))
            served.setdefault(definition.kind, []).extend(definition.versions)
    for task in subject.applied:
        manifest, kind = subject.payload.manifest(task), task.type
        version = manifest.api_version.rpartition("/")[2]
        if kind in served and kind not in needs.GIVEN_KINDS and version not in served[kind]:
            source = subject.plan.crds[kind].source
            offered = ", ".join(dict.fromkeys(served[kind])) or "no version"
            yield subject.finding(
                Code.UNSERVED_VERSION,
                manifest,
                ("apiVersion",),
                f"is at {version}, but its CRD serves {offered}",
                f"Correct apiVersion, or serve {version} in {source}.",
                sure=True,
                cause=source,
            )
