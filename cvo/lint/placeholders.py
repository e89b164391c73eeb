"""Rules on text that a build should have replaced. They quote nothing from a Secret."""

import re
from collections.abc import Iterator

from cvo.lint.context import LintContext
from cvo.lint.findings import Code, LintFinding
from cvo.objects import CLUSTER_OPERATOR, CRD, SECRET, WORKLOADS, FieldPath, containers
from cvo.payload.build import PLACEHOLDER
from cvo.payload.field_paths import spelled, strings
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


def versions(context: LintContext) -> Iterator[LintFinding]:
    release = context.payload.release.version
    advice = "Build the release with `cvo release new`, which fills it in, or write the version."
    for task in context.plan.applied:
        if context.plan.has_components and task.type != CLUSTER_OPERATOR:
            continue  # In a vendor's file it is just a version.
        for field, text in _found(context.manifest(task), _VERSION, PLACEHOLDER.encode()):
            if text == release:
                continue
            gates = task.type == CLUSTER_OPERATOR and field[:2] == ("status", "versions")
            sure = gates and not _could_be_reported(context, task)
            effect = ", which its operator will not report" if sure else ""
            yield context.finding(
                Code.VERSION_PLACEHOLDER,
                task,
                field,
                f"still has {text} in {spelled(field)}{effect}",
                "Write the version." if context.plan.has_components else advice,
                sure=sure,
                cause=context.manifest(task).file.path,
            )


def _could_be_reported(context: LintContext, gate: Task) -> bool:
    """An operator that is handed the same placeholder reports it."""
    return any(
        task.type in WORKLOADS
        and (context.layout.plain or task.component == gate.component)
        and PLACEHOLDER.encode() in context.manifest(task).encoded
        for task in context.pods
    )


def templates(context: LintContext) -> Iterator[LintFinding]:
    for task in context.plan.applied:
        if context.manifest(task).file.templated:
            continue  # What is left there was quoted in order to stay.
        images = [(*at, "image") for at, _ in containers(*context.pods.get(task, ((), {})))]
        for field, text in _found(context.manifest(task), _TEMPLATE, b"{{"):
            yield context.finding(
                Code.UNRENDERED_TEMPLATE,
                task,
                field,
                f"has {text} in {spelled(field)}, but this file is not templated",
                "Write the value, or move the file to the manifests/ folder of a release's image root.",
                sure=field in images and context.waits_for_pods(task),
                cause=context.manifest(task).file.path,
            )


def images(context: LintContext) -> Iterator[LintFinding]:
    for task, pod in context.pods.items():
        if "image.openshift.io/triggers" in context.manifest(task).annotations:
            continue  # A controller fills in its images.
        for at, container in containers(*pod):
            image = container.get("image")
            if not isinstance(image, str) or (_TEMPLATE.search(image) and not context.plan.has_components):
                continue
            if (impossible := bool(_NO_IMAGE.search(image))) or _DOUBTFUL_IMAGE.search(image):
                verdict = "cannot be pulled" if impossible else "looks like a placeholder"
                yield context.finding(
                    Code.IMAGE_PLACEHOLDER,
                    task,
                    (*at, "image"),
                    f'runs the image "{image}", which {verdict}',
                    _image_advice(context, task, image),
                    sure=impossible and context.waits_for_pods(task),
                    cause=image,
                )


def _image_advice(context: LintContext, task: Task, image: str) -> str:
    if not context.plan.has_components:
        return "Write the real image, or list it in image-references for `cvo release new --image`."
    if context.manifest(task).file.chart:
        return "Set the image in the chart's values."
    if "${" in image:
        return f'In cvo.toml, give "{task.component}" `substitute = true`, and put the value under [values].'
    return "Write the real image, or set it with `images` in a kustomization."
