"""A diagnosis as text."""

import os
import shutil
import textwrap

from cvo.explain.detector_context import Analysis, Finding
from cvo.explain.overview_text import headline, overview
from cvo.text import one_line

_LABEL = 13
_GAPS_SHOWN = 8


def as_text(
    analysis: Analysis, findings: list[Finding], *, brief: bool = False, terminal: bool = False
) -> str:
    """Only a terminal gets its lines wrapped, so that grep finds whole sentences."""
    width = min(shutil.get_terminal_size().columns, 120) if terminal else 0
    bold = "\x1b[1m{}\x1b[0m" if terminal and not os.environ.get("NO_COLOR") else "{}"

    def wrapped(first: str, text: str) -> list[str]:
        indent, text = " " * len(first), one_line(text)
        if not width:
            return [first + text]
        return textwrap.wrap(
            text,
            width,
            initial_indent=first,
            subsequent_indent=indent,
            break_long_words=False,
            break_on_hyphens=False,
        )

    lines = [] if brief else wrapped("", headline(analysis))
    for label, text in [] if brief else overview(analysis):
        lines += wrapped((f"{label}: " if label else "").ljust(_LABEL), text)
    for number, finding in enumerate(findings, 1):
        lines += ["", bold.format(f"{number}. {finding.code}"), *wrapped("   ", finding.summary)]
        for first, *rest in (text.split("\n") for text in finding.evidence):
            lines += [*wrapped("   - ", first), *(f"     | {one_line(line)}" for line in rest)]
        lines += [f"   Try: {one_line(finding.advice)}"] if finding.advice else []
    if not findings and analysis.snapshot.history:
        verdict = "Nothing is wrong" if analysis.complete else "Nothing looks stuck"
        if analysis.paused and not analysis.complete:
            verdict = "It is paused, and nothing looks stuck"
        lines += ["", verdict + (" in what could be read." if analysis.snapshot.gaps else ".")]
    if gaps := analysis.snapshot.gaps:
        lines += ["", "Could not read:"]
        for gap in gaps[:_GAPS_SHOWN]:
            lines += wrapped("  ", gap)
        if hidden := len(gaps[_GAPS_SHOWN:]):
            lines.append(f"  and {hidden} more, which -o json lists")
    return "\n".join(lines).strip("\n")
