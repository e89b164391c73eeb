"""Rules on files: names that give the wrong order, and files that give no manifest."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterator

from cvo.lint.context import LintContext
from cvo.lint.findings import Code, FindingLevel, LintFinding
from cvo.lint.spelling import meant
from cvo.payload.sources import IMAGE_REFERENCES, METADATA, looks_like_payload_file
from cvo.payload.unread_files import is_empty, is_named_like_a_manifest

_NEAR_MISS = re.compile(r"(?:0{3,5}[-_.]|0000)([0-9]+)[-_.]?([a-zA-Z][^_]*)(?:_(.*))?", re.DOTALL)
# Keeping a file under such a name is a way of switching it off.
_SET_ASIDE = (".bak", ".orig", ".disabled", ".swp", "~", ".md")


def _finding(code: Code, path: str, message: str, advice: str, cause: str = "") -> LintFinding:
    return LintFinding(code, FindingLevel.WARNING, path, 1, None, message, advice, cause)


def names(context: LintContext) -> Iterator[LintFinding]:
    for file in context.layout.files:
        stem, extension = posixpath.splitext(file.name)
        near = _NEAR_MISS.fullmatch(stem)
        if file.level is None:
            effect = "it has no run level, and runs as a step of its own in an update"
        elif context.layout.plain and near and not int(file.level):
            effect = f"its run level is 0, not {near[1]}"
        else:
            continue
        better = f"0000_LEVEL_COMPONENT_{file.name}"
        if near:
            component = "-".join(re.findall(r"[a-zA-Z0-9]+", near[2]))
            better = f"0000_{near[1]}_{component}_{near[3] or '00'}{extension}"
        message = f"the name is not of the form 0000_LEVEL_COMPONENT_, so {effect}"
        yield _finding(Code.MISNAMED_FILE, file.path, message, f"Rename it {better}.")


def level_widths(context: LintContext) -> Iterator[LintFinding]:
    """A plain folder's levels compare as numbers, and a release's as text."""
    levels = [(file, file.level) for file in context.layout.files if file.level and not context.layout.plain]
    widths = Counter(len(level) for _, level in levels)
    usual = max(widths, key=lambda width: (widths[width], width == 2), default=0)
    others = sorted({level for _, level in levels if len(level) == usual})
    for file, level in levels:
        if len(level) != usual:
            swapped = (o for o in others if (f"{level}_" < f"{o}_") != (int(level) < int(o)))
            effect = ""
            if other := next(swapped, None):
                effect = f", so it runs {'before' if f'{level}_' < f'{other}_' else 'after'} level {other}"
            message = f"the run level {level} is not {usual} digits wide, and levels compare as text{effect}"
            advice = "Give every level the same number of digits, with leading zeros."
            yield _finding(Code.LEVEL_WIDTH, file.path, message, advice, level)


def unread(context: LintContext) -> Iterator[LintFinding]:
    layout = context.layout
    read = {*context.texts, layout.metadata, layout.image_references, f"manifests/{IMAGE_REFERENCES}"}
    folders = {posixpath.dirname(path) for path in (*context.texts, layout.image_references)}
    for path in layout.paths:
        folder, name = posixpath.split(path)
        if path in read or name.startswith(".") or name.endswith(_SET_ASIDE):
            continue
        if folder not in folders:
            if looks_like_payload_file(path):
                advice = f"Move it beside {layout.files[-1].path}."
                yield _finding(Code.UNREAD_FILE, path, "the file is not read in this folder", advice, folder)
        elif intended := meant(posixpath.splitext(name)[0], (METADATA, IMAGE_REFERENCES)):
            advice = f"Rename it {layout.metadata if intended == METADATA else layout.image_references}."
            yield _finding(Code.UNREAD_FILE, path, "the file is not read under this name", advice)
        elif is_named_like_a_manifest(name):
            advice = "End its name in .yaml, .yml or .json, in lower case."
            yield _finding(Code.UNREAD_FILE, path, "the file is not read, because of its extension", advice)


def empty(context: LintContext) -> Iterator[LintFinding]:
    for path, text in context.texts.items():
        if is_empty(text):
            advice = "Remove it, or check the step that writes it."
            yield _finding(Code.EMPTY_FILE, path, "the file is empty", advice)


def release_metadata(context: LintContext) -> Iterator[LintFinding]:
    for warning in context.payload.release.metadata.warnings:
        message = warning.removeprefix(f"{METADATA}: ")
        yield _finding(
            Code.BAD_METADATA, context.layout.metadata, message, "Correct the value, or remove it."
        )
