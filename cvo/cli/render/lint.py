"""Findings as text for a terminal, with repeats folded."""

from collections import Counter
from collections.abc import Iterator, Sequence

from cvo.lint.findings import FindingLevel, LintFinding
from cvo.text import counted, one_line

_PLACES_SHOWN = 3


def as_text(findings: Sequence[LintFinding], manifests: int) -> str:
    """Errors are never folded, and come last, where the eye lands."""
    groups: dict[object, list[LintFinding]] = {}
    for finding in sorted(findings, key=lambda finding: finding.severity is FindingLevel.ERROR):
        folds = finding.cause and finding.severity is FindingLevel.WARNING
        groups.setdefault((finding.code, finding.cause) if folds else finding, []).append(finding)
    counts = Counter(finding.severity for finding in findings)
    tally = " and ".join(counted(counts[severity], severity) for severity in FindingLevel)
    lines = [line for group in groups.values() for line in _lines(group)]
    return "\n".join(map(one_line, [*lines, f"{tally} in {counted(manifests, 'manifest')}"]))


def _lines(group: list[LintFinding]) -> Iterator[str]:
    first, *repeats = group
    yield f"{first.file}:{first.line}: {first.severity}: {first.message} [{first.code}]"
    yield f"  {first.advice}"
    for repeat in repeats[:_PLACES_SHOWN]:
        yield f"  Likewise {repeat.file}:{repeat.line}"
    if hidden := len(repeats[_PLACES_SHOWN:]):
        yield f"  and {hidden} more, which -o json lists"
