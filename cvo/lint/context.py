"""All that the rules look at: a payload, its files' text, and its order in an install and an update."""

from collections.abc import Mapping
from functools import cached_property

from cvo.health.checks_by_kind import waits_for_pods
from cvo.lint.deadlocks import ComponentOrdering, Ordering
from cvo.lint.findings import Code, FindingLevel, LintFinding
from cvo.lint.pod_specs import POD_KINDS, pod_spec
from cvo.objects import POD, REPLICA_SET, FieldPath, Identity, Json, dig
from cvo.payload.cluster_facts import ClusterFacts
from cvo.payload.components.assemble import Assembler
from cvo.payload.components.model import Component
from cvo.payload.components.parse import IGNORED
from cvo.payload.exclusion_rules import Selection
from cvo.payload.field_lines import FieldLines
from cvo.payload.kinds import is_built_in_and_namespaced
from cvo.payload.manifests import Manifest
from cvo.payload.options import LoadOptions
from cvo.payload.release import LoadedRelease
from cvo.payload.selected_payload import select
from cvo.payload.task import Task
from cvo.plan.dependencies import Dependency, of_pod
from cvo.plan.graph import Mode
from cvo.plan.model import Plan


class LintContext:
    def __init__(
        self,
        load_options: LoadOptions,
        *,
        install_by_levels: bool | None = None,
        release: LoadedRelease | None = None,
    ) -> None:
        """Components are rendered for an install. Raises UsageError for a payload that cannot be loaded."""
        release = release or load_options.load_offline(installing=True, keep_texts=True)
        self._load_options = load_options
        self.layout, self.texts = release.layout, release.texts
        self.payload = select(release, load_options.over(Selection()))
        self.plan = Plan.of(self.payload, Mode.UPDATE)
        self.update = self._ordering(self.plan)
        self.install = self._ordering(
            Plan.of(self.payload, Mode.INSTALL, install_by_levels=install_by_levels)
        )
        self._lines = FieldLines(release.texts)

    def _ordering(self, plan: Plan) -> Ordering:
        return ComponentOrdering(self.payload, plan) if plan.has_components else Ordering(plan.graph)

    @cached_property
    def renderings(self) -> tuple["LintContext", ...]:
        """Itself, and for components the same release as an update sees it, with that one's hooks."""
        release = self.payload.release
        if not release.components:
            return (self,)
        updated = release.components.release(ClusterFacts(frozenset(), release.namespace))
        if all(manifest.left_out for manifest in updated.manifests):
            return (self,)
        return self, LintContext(self._load_options, release=updated)

    @property
    def components(self) -> tuple[Component, ...]:
        found = self.payload.release.components
        return found.source.components if isinstance(found, Assembler) else ()

    def is_ignored(self, manifest: Manifest) -> bool:
        """The user has left it out on purpose."""
        return manifest.left_out == IGNORED

    def identity_of(self, manifest: Manifest) -> Identity:
        """Of one that is left out, with the namespace that it would get."""
        identity = manifest.identity
        if identity.namespace or not is_built_in_and_namespaced(identity.type):
            return identity
        return identity._replace(namespace=manifest.file.namespace or self.payload.selection.namespace)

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
        body = self.payload.body(task)
        if not self.plan.has_components:
            return waits_for_pods(task.type, body)
        if task.no_wait or (task.hook and not task.runs):
            return False
        is_bare = task.type in (POD, REPLICA_SET) and dig(body, "spec", "replicas") != 0
        return is_bare or waits_for_pods(task.type, body)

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
