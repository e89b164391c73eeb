"""Verdicts as JUnit XML. Pure."""

from collections import Counter
from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from cvo.testing.contract.verdicts import Outcome, Verdict
from cvo.text import indented, one_line


def as_junit(verdicts: Sequence[Verdict], seconds: float) -> str:
    counts = Counter(verdict.outcome for verdict in verdicts)
    attributes = {
        "name": "cvo test",
        "errors": "0",
        "time": f"{seconds:.1f}",
        "tests": str(len(verdicts)),
        "failures": str(counts[Outcome.FAILED]),
        "skipped": str(counts[Outcome.NOT_EXERCISED]),
    }
    root = Element("testsuites")
    suite = SubElement(root, "testsuite", attributes)
    for verdict in verdicts:
        name = one_line(f"{verdict.operator} {verdict.rule}: {verdict.title}")
        case = SubElement(suite, "testcase", classname=one_line(verdict.operator), name=name)
        message, text = one_line(verdict.detail.partition("\n")[0]), indented(str(verdict))
        if verdict.outcome is Outcome.FAILED:
            SubElement(case, "failure", message=message).text = text
        elif verdict.outcome is Outcome.NOT_EXERCISED:
            SubElement(case, "skipped", message=f"Not exercised. {message}")
        elif verdict.outcome is not Outcome.PASSED:
            SubElement(case, "system-out").text = text
    indent(root)
    return tostring(root, "unicode", xml_declaration=True) + "\n"
