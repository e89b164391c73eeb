"""Rules on what a manifest needs: it comes too late, or never."""

from collections.abc import Iterator

from cvo.lint.context import LintContext
from cvo.lint.deadlocks import Ordering, Wait
from cvo.lint.findings import Code, LintFinding
from cvo.objects import (
    CLUSTER_OPERATOR,
    CONFIG_MAP,
    CRD,
    JOB,
    NAMESPACE,
    SECRET,
    FieldPath,
    Identity,
    Kind,
    dig,
)
from cvo.payload import hooks
from cvo.payload.kinds import Definition
from cvo.payload.manifests import Manifest
from cvo.payload.task import Task
from cvo.plan.dependencies import CA_INJECTORS, GIVEN_KINDS, SERVICE_ACCOUNT, Dependency, on_namespaces

CODES = {
    NAMESPACE: Code.LATE_NAMESPACE,
    CRD: Code.LATE_CRD,
    SERVICE_ACCOUNT: Code.LATE_SERVICE_ACCOUNT,
    CONFIG_MAP: Code.LATE_MOUNT,
    SECRET: Code.LATE_MOUNT,
}


def late_suppliers(context: LintContext) -> Iterator[LintFinding]:
    """An install starts from nothing, so being stuck there is sure. An update may find the object there."""
    waits = dict(_waits(context))
    orders = [(order, order.circles(list(waits))) for order in (context.install, context.update)]
    for wait, field in waits.items():
        for order, circles in orders:
            if order.is_stuck(wait) or wait in circles:
                yield _late(context, order, wait, field, circles.get(wait))
                break


def on_crds(context: LintContext) -> Iterator[Dependency]:
    for task in context.plan.applied:
        if task.type not in GIVEN_KINDS and (crd := context.plan.crds.get(task.type)):
            yield Dependency(task, ("kind",), crd.identity)


def _waits(context: LintContext) -> Iterator[tuple[Wait, FieldPath]]:
    for need in (*on_namespaces(context.plan), *on_crds(context)):
        if supplier := context.suppliers.get(need.needed):
            yield Wait(need.task, supplier, by_pods=False), need.field
    for need in context.pod_dependencies:
        # The server refuses a bare Pod whose ServiceAccount is absent.
        refused = need.task.kind == "Pod" and need.needed.type == SERVICE_ACCOUNT
        if (supplier := context.suppliers.get(need.needed)) and (
            refused or context.waits_for_pods(need.task)
        ):
            yield Wait(need.task, supplier, by_pods=not refused), need.field


def _late(
    context: LintContext, order: Ordering, wait: Wait, field: FieldPath, circle: Wait | None
) -> LintFinding:
    manifest, supplier = context.manifest(wait.task), context.manifest(wait.supplier)
    sure = order is context.install
    outcome = "hangs" if wait.by_pods or circle else "fails"
    where = (
        f"in a chain that itself waits for {circle.supplier.identity}"
        if circle
        else _whereabouts(context, order, wait)
    )
    effect = f"an install {outcome}" if sure else f"an update {outcome} if the cluster lacks it"
    advice = f"Move {supplier.source} ahead of {manifest.file.name}"
    if supplier.file == manifest.file:
        advice = f"Move the manifest on line {supplier.line} ahead of this one"
    if not sure:
        advice += ", unless every release that updates to this one has it"
    code = CODES[supplier.identity.type]
    if code is Code.LATE_MOUNT:
        advice += ", or mark the reference `optional: true`"
    message = f"needs {supplier.identity}, which comes {where}, so {effect}"
    cause = f"{supplier.file.level} {supplier.file.component}"
    return context.finding(code, manifest, field, message, f"{advice}.", sure=sure, cause=cause)


def _whereabouts(context: LintContext, order: Ordering, wait: Wait) -> str:
    task, supplier = wait.task, wait.supplier
    if order.graph.node_of[supplier].chain == order.graph.node_of[task].chain:
        holder = order.holder(wait)
        behind = f", behind {holder.identity}" if holder and holder is not task else ""
        return f"later in the same chain{behind}"
    level, own = supplier.level, task.level
    if order.graph.by_levels and level and level != own:
        return f"later, at run level {level}"
    between = context.payload.tasks[task.index : supplier.index]
    job = next((other for other in between if other.type == JOB), None)
    return f"later, behind {job.identity}" if job else "later"


def late_injectors(context: LintContext) -> Iterator[LintFinding]:
    for need in context.pod_dependencies:
        supplier = context.suppliers.get(need.needed)
        if not supplier or need.needed.type != CONFIG_MAP or not context.waits_for_pods(need.task):
            continue
        body = context.payload.body(supplier)
        if isinstance(data := body.get("data"), dict) and any(data.values()):
            continue  # It brings a bundle to start with.
        for mark, name in CA_INJECTORS.items():
            marked = "true" in (dig(body, "metadata", part, mark) for part in ("labels", "annotations"))
            injector = context.suppliers.get(Identity(*CLUSTER_OPERATOR, "", name))
            if marked and injector and _is_at_a_later_level(context, injector, need.task):
                yield context.finding(
                    Code.LATE_INJECTOR,
                    need.task,
                    need.field,
                    f"mounts {need.needed}, which is empty until the {name} operator fills it; that operator "
                    f"is at run level {injector.level}, which an update reaches later",
                    "Make the workload healthy with no bundle and mark the reference `optional: true`, "
                    "or ship the ConfigMap one release before it is needed.",
                    cause=name,
                )


def _is_at_a_later_level(context: LintContext, later: Task, task: Task) -> bool:
    differs = later.level != task.level
    return differs and context.update.graph.waits_for(later, task)


def missing_suppliers(context: LintContext) -> Iterator[LintFinding]:
    """What the release has no manifest for may be the cluster's, or an operator's. What it drops is not."""
    dropped = dict(_dropped(context))
    kinds = {Definition.of(m.body()).kind: m.identity for m, _ in dropped.values() if _defines_a_kind(m)}
    custom = (
        Dependency(task, ("kind",), kinds[kind])
        for task in context.plan.applied
        if (kind := task.type) in kinds and kind not in GIVEN_KINDS
    )
    for need in (*on_namespaces(context.plan), *custom, *context.pod_dependencies):
        needed = need.needed
        if needed in context.suppliers:
            continue
        if needed in dropped:
            manifest, why = dropped[needed]
            message = f"needs {needed}, but {manifest.source} is not applied: {why}"
            advice = "Give the two manifests the same release annotations, unless something else creates it."
        elif _is_a_forgotten_account(context, needed):
            message = f"needs {needed}, which no manifest creates"
            advice = "Add the ServiceAccount or correct the name, unless an operator creates it."
        else:
            continue
        yield context.finding(
            Code.MISSING_DEPENDENCY,
            need.task,
            need.field,
            message,
            advice,
            cause=needed.ref,
        )


def _defines_a_kind(manifest: Manifest) -> bool:
    return manifest.identity.type == CRD and not manifest.deletes


def _is_a_forgotten_account(context: LintContext, needed: Identity) -> bool:
    """In a namespace that the release creates, the cluster has none of its own."""
    return (
        needed.type == SERVICE_ACCOUNT
        and (namespace := context.plan.namespaces.get(needed.namespace)) is not None
        and not context.manifest(namespace).is_implied
        and needed not in context.unmanaged
        and not any(
            context.identity_of(manifest) == needed
            for manifest, _ in context.payload.excluded
            if context.plan.has_components
        )
    )


def _dropped(context: LintContext) -> Iterator[tuple[Identity, tuple[Manifest, str]]]:
    for manifest, why in context.payload.excluded:
        if context.plan.has_components and (manifest.left_out or hooks.HOOK in manifest.annotations):
            continue  # It is ignored on purpose, or is a hook, which has a rule of its own.
        identity = context.identity_of(manifest)
        if not manifest.deletes and identity not in context.unmanaged:
            yield identity, (manifest, why)
    for task in context.payload.tasks:
        if task.disabled or (task.delete and not task.skip):
            yield task.identity, (context.manifest(task), task.skip or "it is marked for deletion")


def unserved_versions(context: LintContext) -> Iterator[LintFinding]:
    served: dict[Kind, list[str]] = {}
    for task in context.plan.applied:
        if task.defines:
            served.setdefault(task.defines.kind, []).extend(task.defines.versions)
    for task in context.plan.applied:
        kind = task.type
        version = task.api_version.rpartition("/")[2]
        if kind in served and kind not in GIVEN_KINDS and version not in served[kind]:
            source = context.plan.crds[kind].source
            offered = ", ".join(dict.fromkeys(served[kind])) or "no version"
            yield context.finding(
                Code.UNSERVED_VERSION,
                task,
                ("apiVersion",),
                f"is at {version}, but its CRD serves {offered}",
                f"Correct apiVersion, or serve {version} in {source}.",
                sure=True,
                cause=source,
            )
