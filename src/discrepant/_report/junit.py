"""A run's gates as JUnit XML, which CI servers show as test results."""

from typing import TYPE_CHECKING
from xml.etree import ElementTree

from .text import safe

if TYPE_CHECKING:
    from .report import Report

OPENING = '<?xml version="1.0" encoding="UTF-8"?>\n<testsuites name="discrepant"'
_COUNTS = {"failures": "failure", "errors": "error", "skipped": "skipped"}


def render(report: "Report") -> str:
    """Return one case for each outcome. JUnit has no warnings, so those count as skipped."""
    cases = []
    for gate in report.gates:
        tag = "failure" if gate.stops else "skipped" if gate.warns else "system-out"
        # A case keeps its name from run to run, so a column's does not say which group was worst.
        name = next((name for name in (gate.column, gate.part) if name is not None), "(table)")
        cases.append(_case(gate.gate, name, tag, f"Warning: {gate.summary}" if gate.warns else gate.summary))
    if not cases:
        cases.append(_case("run", "(table)", "skipped", "No gate was applied."))
    return _document(report.subject, cases)


def unfinished(reason: str) -> str:
    return _document("", [_case("run", "(table)", "error", reason)])


def _case(gate: str, name: str, tag: str, message: str) -> ElementTree.Element:
    # XML cannot hold control characters even as references, and `safe` shows them as escapes.
    case = ElementTree.Element("testcase", classname=f"discrepant.{gate}", name=safe(f"{name}: {gate}"))
    attributes = {} if tag == "system-out" else {"message": safe(message)}
    ElementTree.SubElement(case, tag, attributes).text = safe(message)
    return case


def _document(subject: str, cases: list[ElementTree.Element]) -> str:
    counts = {key: str(sum(case[0].tag == tag for case in cases)) for key, tag in _COUNTS.items()}
    counts["tests"] = str(len(cases))
    root = ElementTree.Element("testsuites", {"name": "discrepant", **counts})
    ElementTree.SubElement(root, "testsuite", {"name": safe(subject) or "discrepant", **counts}).extend(cases)
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(root, "unicode")}\n'
