"""Rules on text that a build should have replaced. They quote nothing from a Secret."""

import re
from collections.abc import Iterator

from cvo.health.registry import waits_for_pods
from cvo.lint.context import LintContext
from cvo.lint.fields import spelled, strings
from cvo.lint.findings import Code, LintFinding
from cvo.objects import CLUSTER_OPERATOR, CRD, SECRET, WORKLOADS, FieldPath, containers
from cvo.payload.build import PLACEHOLDER
from cvo.payload.manifests import Manifest
from cvo.payload.task import Task

_VERSION = re.compile(rf"(?<![\w.]){re.escape(PLACEHOLDER)}[-a-z0-9]*")
# Only a release's own values: alert rules and dashboards have templates too.
_TEMPLATE = re.compile(r"\{\{-?\s*(?:index\s+)?\.(?:ReleaseImage|ClusterProfile|Images)\b[^{}\n]{0,80}\}\}")
# No image reference holds these characters, nor a capital in its repository's last part.
_NO_IMAGE = re.compile(r"[{}$<>%\s]|^(?:[^/]*/)*[^/:@]*[A-Z][^/]*$|^placeholder\.url\.oc\.will\.replace")
_DOUBTFUL_IMAGE = re.compile(
    r"\b(?:placeholder|change-?me|replace-?me|fixme)\b|^controller:latest$|^(?:[\w.-]+\.)?example\.(?:com|org)/"
)


def _found(manifest: Manifest, pattern: re.Pattern[str], hint: bytes) -> Iterator[tuple[FieldPath, str]]:
    if hint in manifest.encoded:
        for field, text in strings(manifest.body()):
            prose = manifest.identity.type == CRD and field[-1] == "description"
            if not prose and (match := pattern.search(text)):
                yield field, "a placeholder" if manifest.identity.type == SECRET else match[0]


def versions(subject: LintContext) -> Iterator[LintFinding]:
    release = subject.payload.release.version
    for task in subject.applied:
        for field, text in _found(subject.payload.manifest(task), _VERSION, PLACEHOLDER.encode()):
            if text == release:
                continue
            gates = task.type == CLUSTER_OPERATOR and field[:2] == ("status", "versions")
            sure = gates and not _could_be_reported(subject, task)
            effect = ", which its operator will not report" if sure else ""
            yield subject.finding(
                Code.VERSION_PLACEHOLDER,
                subject.payload.manifest(task),
                field,
                f"still has {text} in {spelled(field)}{effect}",
                "Build the release with `cvo release new`, which fills it in, or write the version.",
                sure=sure,
                cause=subject.payload.manifest(task).file.path,
            )


def _could_be_reported(subject: LintContext, gate: Task) -> bool:
    """An operator that is handed the same placeholder reports it."""
    return any(
        task.type in WORKLOADS
        and (subject.layout.plain or task.component == gate.component)
        and PLACEHOLDER.encode() in subject.payload.manifest(task).encoded
        for task in subject.pods
    )


def templates(subject: LintContext) -> Iterator[LintFinding]:
    for task in subject.applied:
        if subject.payload.manifest(task).file.templated:
            continue  # What is left there was quoted in order to stay.
        images = [(*at, "image") for at, _ in containers(*subject.pods.get(task, ((), {})))]
        for field, text in _found(subject.payload.manifest(task), _TEMPLATE, b"{{"):
            yield subject.finding(
                Code.UNRENDERED_TEMPLATE,
                subject.payload.manifest(task),
                field,
                f"has {text} in {spelled(field)}, but this file is not templated",
                "Write the value, or move the file to the manifests/ folder of a release's image root.",
                sure=field in images and waits_for_pods(task.type, subject.payload.body(task)),
                cause=subject.payload.manifest(task).file.path,
            )


def images(subject: LintContext) -> Iterator[LintFinding]:
    for task, pod in subject.pods.items():
        if "image.openshift.io/triggers" in subject.payload.manifest(task).annotations:
            continue  # A controller fills in its images.
        for at, container in containers(*pod):
            image = container.get("image")
            if not isinstance(image, str) or _TEMPLATE.search(image):
                continue
            if (impossible := bool(_NO_IMAGE.search(image))) or _DOUBTFUL_IMAGE.search(image):
                verdict = "cannot be pulled" if impossible else "looks like a placeholder"
                yield subject.finding(
                    Code.IMAGE_PLACEHOLDER,
                    subject.payload.manifest(task),
                    (*at, "image"),
                    f'runs the image "{image}", which {verdict}',
                    "Write the real image, or list it in image-references for `cvo release new --image`.",
                    sure=impossible and waits_for_pods(task.type, subject.payload.body(task)),
                    cause=image,
                )
