"""All that the rules look at: a payload, its files' text, and its order in an install and an update."""

from bisect import bisect_right
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from cvo.health.registry import waits_for_pods
from cvo.lint.deadlocks import Ordering
from cvo.lint.fields import POD_KINDS, pod_spec
from cvo.lint.findings import Code, FindingLevel, LintFinding
from cvo.objects import FieldPath, Identity, Json
from cvo.payload import templates
from cvo.payload.inclusion import Selection
from cvo.payload.layout import Layout, detect_layout
from cvo.payload.manifests import Manifest
from cvo.payload.metadata import read_images
from cvo.payload.options import LoadOptions
from cvo.payload.selection import Payload, select
from cvo.payload.sources import read_tree
from cvo.payload.task import Task
from cvo.payload.yaml_documents import Document, decode, to_text
from cvo.plan.dependencies import Dependency, of_pod
from cvo.plan.graph import Mode
from cvo.plan.model import Plan


@dataclass(frozen=True)
class LintContext:
    payload: Payload
    plan: Plan
    """Of an update."""
    layout: Layout
    paths: tuple[str, ...]
    """Every file, read or not."""
    texts: Mapping[str, str]
    """The text of each file of manifests, with its templates rendered."""
    install: Ordering
    update: Ordering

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

    @cached_property
    def _documents(self) -> dict[str, list[Document]]:
        return {}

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
        identity, line = manifest.identity, self._line(manifest, field)
        text = f"{identity} {message}"
        return LintFinding(
            code, FindingLevel.of(sure=sure), manifest.file.path, line, identity.ref, text, advice, cause
        )

    def _line(self, manifest: Manifest, field: FieldPath) -> int:
        if not field:
            return manifest.line
        path = manifest.file.path
        if path not in self._documents:
            self._documents[path] = [one for one in decode(self.texts[path]) if isinstance(one, Document)]
        documents = self._documents[path]
        count = bisect_right(documents, manifest.line, key=lambda document: document.line)
        return documents[count - 1].line_of((*manifest.place, *field)) if count else manifest.line


def load(load_options: LoadOptions, *, install_by_levels: bool = False) -> LintContext:
    """Raises UsageError for a payload that cannot be loaded."""
    payload = select(load_options.load(), load_options.over(Selection()))
    tree = read_tree(load_options.source)
    layout = detect_layout(tree)

    def text_of(path: str) -> str:
        with suppress(OSError, KeyError):  # It was read a moment ago, and only line numbers are lost.
            return to_text(tree[path]())
        return ""

    references = text_of(layout.image_references)
    images = read_images(references, None) if references else {}
    values = templates.Values(payload.release.image, payload.release.profile, images)
    texts = {
        file.path: templates.render(text_of(file.path), values).text if file.templated else text_of(file.path)
        for file in layout.files
    }
    install = Plan.of(payload, Mode.INSTALL, install_by_levels=install_by_levels)
    update = Plan.of(payload, Mode.UPDATE)
    return LintContext(
        payload, update, layout, tuple(sorted(tree)), texts, Ordering(install.graph), Ordering(update.graph)
    )
