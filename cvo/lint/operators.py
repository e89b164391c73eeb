"""Rules on ClusterOperators: gates that can never open."""

from collections.abc import Iterator

from cvo.lint.context import LintContext
from cvo.lint.findings import Code, LintFinding
from cvo.objects import CLUSTER_OPERATOR, WORKLOADS, containers, entries, versions_of
from cvo.payload.build import PLACEHOLDER
from cvo.payload.release import DEFAULT_VERSION
from cvo.payload.task import Task

# By convention, these tell an operator which version to report.
_VERSION_VARIABLES = ("RELEASE_VERSION", "OPERATOR_IMAGE_VERSION")


def _gates(context: LintContext) -> Iterator[Task]:
    return (task for task in context.plan.applied if task.type == CLUSTER_OPERATOR and not task.no_wait)


def _is_named_for(workload: Task, gate: Task) -> bool:
    def stem(task: Task) -> str:
        name = task.name
        return name.removeprefix("cluster-").removeprefix("openshift-").removesuffix("-operator")

    return stem(workload) == stem(gate)


def _shares_component(workload: Task, gate: Task) -> bool:
    return workload.component == gate.component


def gates_ahead(context: LintContext) -> Iterator[LintFinding]:
    """A gate's operator is a workload named for it, or failing that one of its component."""
    workloads = [task for task in context.plan.applied if task.type in WORKLOADS]
    update = context.update.graph
    for gate in _gates(context):
        named = [task for task in workloads if _is_named_for(task, gate)]
        kin = [task for task in workloads if _shares_component(task, gate)]
        own = named or kin
        if not own or not all(update.waits_for(task, gate) for task in own):
            continue
        # Where another workload of the component does run first, that may be the operator.
        # A plain folder's names do not say which files belong together.
        sure = all(update.waits_for(task, gate) for task in (workloads if context.layout.plain else kin))
        workload = context.manifest(own[0])
        if sure or workload.identity.name.endswith("-operator"):
            advice = f"Move the ClusterOperator after {workload.source}."
            if context.plan.has_components:
                advice = f'Move the ClusterOperator to "{own[0].component}", or to a higher level.'
            yield context.finding(
                Code.OPERATOR_AHEAD,
                gate,
                (),
                f"waits for its operator, but {workload.identity} is applied only after that wait",
                advice,
                sure=sure,
            )


def versions(context: LintContext) -> Iterator[LintFinding]:
    for gate in _gates(context):
        manifest = context.manifest(gate)
        if not (expected := versions_of(manifest.body())):
            yield context.finding(
                Code.NO_VERSIONS,
                manifest,
                ("status", "versions"),
                "declares no versions, so every rollout fails on it",
                "List under status.versions the versions that it will report, such as that of `operator`.",
                sure=True,
            )
        first: dict[str, str] = {}
        for index, (name, version) in enumerate(expected):
            if problem := _version_problem(context, gate, name, version, first.setdefault(name, version)):
                message, advice, sure = problem
                field = ("status", "versions", index, "version")
                yield context.finding(Code.VERSION_MISMATCH, manifest, field, message, advice, sure=sure)


def _version_problem(
    context: LintContext, gate: Task, name: str, version: str, first: str
) -> tuple[str, str, bool] | None:
    if not name or not version:
        return "waits for a version with an empty name or value", "Fill it in, or remove the entry.", True
    if version != first:
        return f'waits for {name} to be both "{first}" and "{version}"', "Keep one entry.", True
    if name != "operator" or PLACEHOLDER in version:
        return None
    release, told = context.payload.release.version, _told_versions(context, gate)
    current = version in (release, release.partition("+")[0])
    waits = f'waits for the operator version "{version}"'
    advice = f"Write {PLACEHOLDER} for both, which `cvo release new` replaces with the release's version."
    if told and version not in told:
        # Against both the release and the workload, nothing is left that could report it.
        return f'{waits}, but its workload is told to report "{told[0]}"', advice, not current
    if not current and release != DEFAULT_VERSION:
        message = f"{waits} in the release {release}, so the previous operator may satisfy it"
        return message, f"Write {PLACEHOLDER}, which `cvo release new` replaces with {release}.", False
    return None


def _told_versions(context: LintContext, gate: Task) -> list[str]:
    return [
        value
        for task, pod in context.pods.items()
        if task.type in WORKLOADS and (_shares_component(task, gate) or _is_named_for(task, gate))
        for _, container in containers(*pod)
        for _, variable in entries((), container, "env")
        if variable.get("name") in _VERSION_VARIABLES
        and isinstance(value := variable.get("value"), str)
        and "$(" not in value
    ]
