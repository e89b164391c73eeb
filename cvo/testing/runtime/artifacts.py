"""What a failure leaves behind: operators' logs, the timeline, the verdicts and the report."""

import asyncio
import itertools
import json
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from cvo.errors import CvoError
from cvo.explain.gather import collect
from cvo.explain.report.page import render
from cvo.kube.errors import KubeError
from cvo.kube.resources import CLUSTER_VERSIONS, PODS
from cvo.objects import mappings
from cvo.state.install import NAME
from cvo.testing.contract.verdicts import Report
from cvo.testing.runtime.session import Session
from cvo.text import one_line

_FILES = ("timeline.json", "timeline.txt", "verdicts.txt", "apply.log", "clusterversion.json")
_REPORT, _NO_REPORT = "report.html", "report-error.txt"
_REPORT_SECONDS = 15
_TAIL = 8
_HALF_WIDTH = 130


async def logs(session: Session, operator: str) -> dict[str, str]:
    """The log of each run of the operator's containers, oldest first. Only local runs outlast their pods."""
    own = session.plan_of(operator)["workloads"]
    found: dict[str, str] = {}
    if session.provider.runs_processes and (folder := session.provider.folder):
        names = {
            e.name.replace("/", "_")
            for e in session.observer.timeline().of("pod")
            if e.data["workload"] in own
        }
        files = (file for name in names for file in (folder.path / "pods").glob(f"{name[:150]}*/*.log"))
        for file in sorted(files, key=lambda file: file.stat().st_mtime):
            found[f"{file.parent.name.rpartition('_')[0]}_{file.stem}"] = file.read_text(errors="replace")
        return found
    for (namespace, name), pod in list(session.observer.pods.objects.items()):
        for status in (
            mappings(pod, "status", "containerStatuses") if session.observer.workload_of(pod) in own else ()
        ):
            for previous in (True, False):
                with suppress(KubeError):
                    params = {"container": status["name"], "previous": str(previous).lower()}
                    text = await session.client.transport.text(PODS.path(namespace, name, "log"), params)
                    found[f"{namespace}_{name}_{status['name']}.{status['restartCount'] - previous}"] = text
    return found


async def log_tails(session: Session, operators: Collection[str]) -> str:
    lines: list[str] = []
    for operator in operators:
        written = [
            (name, text.splitlines())
            for name, text in (await logs(session, operator)).items()
            if text.strip()
        ]
        for name, tail in written[-2:]:
            lines += [
                f"The log of {name} ends:",
                *(f"  {one_line(_truncate(line))}" for line in _collapse_repeats(tail)[-_TAIL:]),
            ]
    return "\n".join(lines)


def _truncate(line: str) -> str:
    """The cause of an error is at its end."""
    return f"{line[:_HALF_WIDTH]} ... {line[-_HALF_WIDTH:]}" if len(line) > 2 * _HALF_WIDTH else line


def _collapse_repeats(lines: list[str]) -> list[str]:
    counted = ((line, len(list(repeats))) for line, repeats in itertools.groupby(lines))
    return [f"({count} times) {line}" if count > 1 else line for line, count in counted]


def clear(folder: Path) -> None:
    """Removes an earlier failure's files, and no others, so that they cannot pass for this run's."""
    if (folder / "timeline.json").exists():
        for pattern in (*_FILES, _REPORT, _NO_REPORT, "logs/*_*_*.*.log"):
            for file in folder.glob(pattern):
                file.unlink()


async def _page(session: Session) -> dict[str, str]:
    try:
        async with asyncio.timeout(_REPORT_SECONDS):
            return {_REPORT: render(session.stuck_at or await collect(session.client))}
    except Exception as error:  # Whatever it is, the test's own failure matters more.
        return {_NO_REPORT: f"{_REPORT} could not be made: {error!r}"}


async def save(session: Session, folder: Path, report: Report) -> None:
    timeline = session.observer.timeline()
    files = {
        "timeline.json": timeline.to_json(),
        "timeline.txt": str(timeline),
        "verdicts.txt": "\n".join(map(str, report.verdicts)),
        "apply.log": "\n".join(session.context.log),
    }
    with suppress(KubeError):
        files["clusterversion.json"] = json.dumps(await session.client.get(CLUSTER_VERSIONS, NAME), indent=2)
    for operator in session.plans:
        files |= {f"logs/{name}.log": text for name, text in (await logs(session, operator)).items()}
    files |= await _page(session)
    try:
        clear(folder)
        for name, text in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text.removesuffix("\n") + "\n", "utf-8", "backslashreplace")
    except OSError as error:
        raise CvoError(f"cannot write artifacts to {folder}: {error.strerror}") from None
