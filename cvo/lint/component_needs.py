"""Rules on what a component's manifest needs: it comes too late, or is gone by then."""

from collections.abc import Iterator, Sequence

from cvo.lint.context import LintContext
from cvo.lint.deadlocks import Ordering, Wait
from cvo.lint.dependencies import CODES, on_crds
from cvo.lint.findings import Code, LintFinding
from cvo.objects import (
    API_SERVICE,
    CLAIM,
    POD,
    SECRET,
    SERVICE,
    STATEFUL_SET,
    STORAGE_CLASS,
    FieldPath,
    Identity,
    Kind,
    dig,
    entries,
)
from cvo.payload import hooks
from cvo.payload.task import Task
from cvo.plan.dependencies import SERVICE_ACCOUNT, Dependency, on_namespaces

# Each kind from which a well-known operator makes a Secret, and the field that names it.
_SECRET_MAKERS: dict[Kind, tuple[str, ...]] = {
    Kind("cert-manager.io", "Certificate"): ("spec", "secretName"),
    Kind("external-secrets.io", "ExternalSecret"): ("spec", "target", "name"),
    Kind("bitnami.com", "SealedSecret"): ("metadata", "name"),
}
# The server refuses a pod until these exist.
_POD_CLASSES = {
    "priorityClassName": Kind("scheduling.k8s.io", "PriorityClass"),
    "runtimeClassName": Kind("node.k8s.io", "RuntimeClass"),
}


def late_suppliers(context: LintContext) -> Iterator[LintFinding]:
    """An install starts from nothing. An update finds all that its own component had before."""
    installing = bool(context.payload.release.installing)
    order, suppliers = context.install if installing else context.update, _suppliers(context)
    waits: dict[Wait, Dependency] = {}
    for need, by_pods in _needs(context):
        known = suppliers.get(need.needed, ())
        if supplier := next((each for each in known if _lasts_for(context, each, need.task)), None):
            if installing or supplier.component != need.task.component:
                waits[Wait(need.task, supplier, by_pods)] = need
        elif known:
            yield _gone(context, need, known[0].source)
    circles = order.circles(list(waits))
    for wait, need in waits.items():
        if order.is_stuck(wait) or wait in circles:
            yield _late(context, order, wait, need, circles.get(wait), sure=installing)


def absent_hooks(context: LintContext) -> Iterator[LintFinding]:
    """What a hook of an install has left is still there in an update."""
    installing, suppliers = bool(context.payload.release.installing), _suppliers(context)
    absent = {
        context.identity_of(each): each
        for each, _ in context.payload.excluded
        if hooks.HOOK in each.annotations and not context.is_ignored(each)
    }
    for need, _ in _needs(context):
        if need.needed in suppliers or not (hook := absent.get(need.needed)):
            continue
        turns = () if installing else hooks.turns(hook.annotations, hooks.Occasion.INSTALL) or ()
        if turns and turns[-1].delete_on_success:
            yield _gone(context, need, hook.source)
        elif installing:
            yield context.finding(
                Code.MISSING_DEPENDENCY,
                need.task,
                need.field,
                f"needs {need.needed}, but {hook.source} is a hook that an install does not run",
                f'Create it in a component with a lower level than "{need.task.component}", '
                "unless something else creates it.",
                cause=need.needed.ref,
            )


def _suppliers(context: LintContext) -> dict[Identity, list[Task]]:
    """For each object, the tasks that apply it or that have it made, in order."""
    found: dict[Identity, list[Task]] = {}
    for task in context.plan.applied:
        found.setdefault(task.identity, []).append(task)
        if field := _SECRET_MAKERS.get(task.type):
            name = dig(context.payload.body(task), *field) or task.name
            found.setdefault(Identity(*SECRET, task.namespace, str(name)), []).append(task)
    return found


def _lasts_for(context: LintContext, supplier: Task, task: Task) -> bool:
    """A hook that is deleted when it succeeds is there only for its own turn."""
    if not supplier.hook or not supplier.hook.delete_on_success:
        return True
    return task in context.plan.hooks_with(supplier)


def _needs(context: LintContext) -> Iterator[tuple[Dependency, bool]]:
    """Each with whether its task can be applied meanwhile, and only fails to become ready."""
    for need in (*on_namespaces(context.plan), *on_crds(context)):
        yield need, False
    for need in (*context.pod_dependencies, *_on_other_kinds(context)):
        if need.task.type == POD and need.needed.type in (SERVICE_ACCOUNT, *_POD_CLASSES.values()):
            yield need, False
        elif context.waits_for_pods(need.task) or (
            need.task.type in (CLAIM, API_SERVICE) and context.plan.check_of(need.task)
        ):
            yield need, True


def _on_other_kinds(context: LintContext) -> Iterator[Dependency]:
    def named(task: Task, at: FieldPath, name: object, kind: Kind, ns: object = "") -> list[Dependency]:
        return [Dependency(task, at, Identity(*kind, str(ns), name))] if isinstance(name, str) else []

    for task, (at, spec) in context.pods.items():
        for key, kind in _POD_CLASSES.items():
            yield from named(task, (*at, key), spec.get(key), kind)
        for place, volume in entries(at, spec, "volumes"):
            name = dig(volume, "persistentVolumeClaim", "claimName")
            yield from named(task, (*place, "persistentVolumeClaim"), name, CLAIM, task.namespace)
    for task in context.plan.applied:
        if task.type == API_SERVICE:
            service = dig(context.payload.body(task), "spec", "service")
            yield from named(
                task, ("spec", "service"), dig(service, "name"), SERVICE, dig(service, "namespace")
            )
        elif task.type in (CLAIM, STATEFUL_SET):
            body = context.payload.body(task)
            claims: Sequence[tuple[FieldPath, object]] = [((), body)]
            if task.type == STATEFUL_SET:
                claims = list(entries((), body, "spec", "volumeClaimTemplates"))
            for place, claim in claims:
                if not dig(claim, "spec", "volumeName"):
                    field = ("spec", "storageClassName")
                    yield from named(task, (*place, *field), dig(claim, *field), STORAGE_CLASS)


def _gone(context: LintContext, need: Dependency, source: str) -> LintFinding:
    return context.finding(
        Code.DELETED_HOOK,
        need.task,
        need.field,
        f"needs {need.needed}, but {source} is a hook that is deleted once it has succeeded",
        _supply_it_earlier(need.needed, need.task),
        sure=True,
        cause=need.needed.ref,
    )


def _late(
    context: LintContext, order: Ordering, wait: Wait, need: Dependency, circle: Wait | None, *, sure: bool
) -> LintFinding:
    task, supplier = wait.task, wait.supplier
    other = f'"{supplier.component}"'
    if circle:
        where = f"from {other}, which itself waits for {circle.supplier.identity}"
        advice = f"Move {supplier.identity} to a component with a lower level than both."
    elif supplier.component != task.component:
        where = f"from {other}, at the later level {supplier.level}"
        advice = f'Give {other} a lower level than "{task.component}", which has {task.level}.'
    else:
        where, advice = _inside(order, wait), _supply_it_earlier(supplier.identity, task)
    outcome = "hangs" if wait.by_pods or circle else "fails"
    effect = f"an install {outcome}" if sure else f"an update {outcome} if the cluster lacks it"
    maker = f", by way of {supplier.identity}" if supplier.identity != need.needed else ""
    message = f"needs {need.needed}, which comes {where}{maker}, so {effect}"
    code = CODES.get(need.needed.type, Code.LATE_DEPENDENCY)
    return context.finding(code, task, need.field, message, advice, sure=sure, cause=supplier.component)


def _inside(order: Ordering, wait: Wait) -> str:
    if wait.supplier.hook:
        if wait.task.hook:
            return "from a later hook"
        return "from a post hook, and that runs only when this is ready"
    if wait.task.hook:
        return "only after the pre hooks, and this is one"
    holder = order.holder(wait)
    return "only when this is ready" if holder and holder is not wait.task else "later"


def _supply_it_earlier(needed: Identity, task: Task) -> str:
    lower = f'a lower level than "{task.component}"'
    return f"Leave {needed} out with `ignore`, and create it in a component with {lower}."
