"""All that the rules look at: a payload, its files' text, and its order in an install and an update."""

from collections.abc import Mapping
from functools import cached_property

from cvo.health.checks_by_kind import waits_for_pods
from cvo.lint.deadlocks import Ordering
from cvo.lint.findings import Code, FindingLevel, LintFinding
from cvo.lint.pod_specs import POD_KINDS, pod_spec
from cvo.objects import FieldPath, Identity, Json
from cvo.payload.exclusion_rules import Selection
from cvo.payload.field_lines import FieldLines
from cvo.payload.manifests import Manifest
from cvo.payload.options import LoadOptions
from cvo.payload.selected_payload import select
from cvo.payload.task import Task
from cvo.plan.dependencies import Dependency, of_pod
from cvo.plan.graph import Mode
from cvo.plan.model import Plan


class LintContext:
    def __init__(self, load_options: LoadOptions, *, install_by_levels: bool | None = None) -> None:
        """Raises UsageError for a payload that cannot be loaded."""
        release = load_options.load_offline(installing=True, keep_texts=True)
        self.layout, self.texts = release.layout, release.texts
        self.payload = select(release, load_options.over(Selection()))
        self.plan = Plan.of(self.payload, Mode.UPDATE)
        self.update = Ordering(self.plan.graph)
        self.install = Ordering(
            Plan.of(self.payload, Mode.INSTALL, install_by_levels=install_by_levels).graph
        )
        self._lines = FieldLines(release.texts)

    @cached_property
    def suppliers(self) -> Mapping[Identity, Task]:
        """The first task that applies each object."""
        return {identity: tasks[0] for identity, tasks in self.plan.applying.items()}

    @cached_property
    def unmanaged(self) -> frozenset[Identity]:
        """The objects that someone else has taken over."""
        return frozenset(task.identity for task in self.payload.tasks if task.skip and not task.disabled)

    @cached_property
    def pods(self) -> Mapping[Task, tuple[FieldPath, Json]]:
        """The pod spec of each task that has one, and its place in the manifest."""
        return {
            task: pod_spec(task.type, self.payload.body(task))
            for task in self.plan.applied
            if task.type in POD_KINDS
        }

    @cached_property
    def pod_dependencies(self) -> list[Dependency]:
        return [dependency for task, pod in self.pods.items() for dependency in of_pod(task, *pod)]

    def manifest(self, task: Task) -> Manifest:
        return self.payload.manifest(task)

    def waits_for_pods(self, task: Task) -> bool:
        return waits_for_pods(task.type, self.payload.body(task))

    def finding(
        self,
        code: Code,
        about: Task | Manifest,
        field: FieldPath,
        message: str,
        advice: str,
        *,
        sure: bool = False,
        cause: str = "",
    ) -> LintFinding:
        """`message` goes on from the object's name."""
        manifest = self.manifest(about) if isinstance(about, Task) else about
        identity, line = manifest.identity, self._lines.of(manifest, field)
        text = f"{identity} {message}"
        return LintFinding(
            code, FindingLevel.of(sure=sure), manifest.file.path, line, identity.ref, text, advice, cause
        )
