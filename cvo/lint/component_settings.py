"""Rules on a component's own description: settings that match nothing, and files that give no manifest."""

from collections.abc import Iterator

from cvo.lint.context import LintContext
from cvo.lint.findings import Code, FindingLevel, LintFinding
from cvo.payload.components.model import Files
from cvo.payload.components.parse import idle_settings


def idle(context: LintContext) -> Iterator[LintFinding]:
    """A chart may render an object only for an install, or only for an update."""
    manifests = [each for one in context.renderings for each in one.payload.release.manifests]
    for component in context.components:
        own = [each for each in manifests if each.file.component == component.settings.name]
        for path, line, text in idle_settings(component, own):
            advice = "Correct its kind, name or namespace, or remove it. `cvo plan` lists the objects."
            yield LintFinding(Code.IDLE_SETTING, FindingLevel.WARNING, path, line or 1, None, text, advice)


def unread(context: LintContext) -> Iterator[LintFinding]:
    for component in context.components:
        for path, sentence in (
            component.contents.rendering.unread if isinstance(component.contents, Files) else ()
        ):
            code, advice = Code.UNREAD_FILE, "End its name in .yaml, .yml or .json, or move it away."
            if path in context.texts:
                code, advice = Code.EMPTY_FILE, "Remove it, or check the step that writes it."
            yield LintFinding(code, FindingLevel.WARNING, path, 1, None, sentence, advice)
