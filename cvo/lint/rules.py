"""The table of rules. Each is a pure function from a LintContext to findings."""

from collections.abc import Callable, Iterable

from cvo.lint import annotations, dependencies, duplicates, files, operators, placeholders
from cvo.lint.context import LintContext
from cvo.lint.findings import LintFinding

RULES: tuple[Callable[[LintContext], Iterable[LintFinding]], ...] = (
    operators.gates_ahead,
    operators.versions,
    dependencies.late_suppliers,
    dependencies.late_injectors,
    dependencies.missing_suppliers,
    dependencies.unserved_versions,
    duplicates.objects,
    duplicates.mapping_keys,
    duplicates.list_entries,
    files.names,
    files.level_widths,
    files.unread,
    files.empty,
    files.release_metadata,
    annotations.keys,
    annotations.values,
    annotations.profiles,
    annotations.skipped_hooks,
    placeholders.versions,
    placeholders.templates,
    placeholders.images,
)


def check(context: LintContext) -> list[LintFinding]:
    """Every finding, by file and line."""
    found = dict.fromkeys(finding for rule in RULES for finding in rule(context))
    return sorted(found, key=lambda finding: (finding.file, finding.line))
