"""A run as JUnit XML, with a test case for each dataset."""

from collections.abc import Iterable
from xml.etree import ElementTree

from epistore.schemas.run_reports import DatasetResult, RunReport
from epistore.schemas.wording import printable


def junit_xml(report: RunReport) -> bytes:
    """Findings make a `failure`, and all else that goes wrong an `error`."""
    failures = sum(result.outcome == "rejected" for result in report.datasets)
    totals = {
        "tests": str(len(report.datasets)),
        "failures": str(failures),
        "errors": str(sum(not result.ok for result in report.datasets) - failures),
        "time": f"{report.seconds:.3f}",
    }
    root = ElementTree.Element("testsuites", totals)
    suite = ElementTree.SubElement(root, "testsuite", totals, name=printable(report.file))
    suite.extend([_case(result) for result in report.datasets])
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, encoding="utf-8", xml_declaration=True)) + b"\n"


def _case(result: DatasetResult) -> ElementTree.Element:
    case = ElementTree.Element(
        "testcase", classname="epistore", name=printable(result.name), time=f"{result.seconds:.3f}"
    )
    if result.error is not None:
        lines = result.error.split("\n")
        tag = "failure" if result.outcome == "rejected" else "error"
        ElementTree.SubElement(case, tag, message=printable(lines[0])).text = _text(lines)
    output = [f"{result.output}: {result.outcome}", *result.reasons]
    output += [f"{', '.join(own.files)}: {own.outcome}" for own in result.stats]
    output += [
        f"[{found.kind}] {found.message}" for found in dict.fromkeys(result.failures + result.findings)
    ]
    ElementTree.SubElement(case, "system-out").text = _text(output)
    return case


def _text(lines: Iterable[str]) -> str:
    """XML cannot hold control characters even when they are escaped, so they are spelled out."""
    return "\n".join(map(printable, lines))
