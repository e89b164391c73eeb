"""Reads the logs of an operator's containers."""

import itertools
from collections.abc import Collection
from contextlib import suppress

from cvo.kube.errors import KubeError
from cvo.kube.resources import PODS
from cvo.objects import mappings
from cvo.testing.runtime.session import Session
from cvo.text import one_line

_TAIL = 8
_HALF_WIDTH = 130


async def logs(session: Session, operator: str) -> dict[str, str]:
    """The log of each run of the operator's containers, oldest first. Only local runs outlast their pods."""
    own, observer = session.plan_of(operator)["workloads"], session.observer
    found: dict[str, str] = {}
    if session.provider.runs_processes and (folder := session.provider.folder):
        names = {e.name.replace("/", "_") for e in observer.timeline().of("pod") if e.data["workload"] in own}
        files = (file for name in names for file in (folder.path / "pods").glob(f"{name[:150]}*/*.log"))
        for file in sorted(files, key=lambda file: file.stat().st_mtime):
            found[f"{file.parent.name.rpartition('_')[0]}_{file.stem}"] = file.read_text(errors="replace")
        return found
    for (namespace, name), pod in list(observer.pods.objects.items()):
        for status in (
            mappings(pod, "status", "containerStatuses") if observer.workload_of(pod) in own else ()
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
        written = [(name, text) for name, text in (await logs(session, operator)).items() if text.strip()]
        for name, text in written[-2:]:
            tail = _collapse_repeats(session.redactor.text(text).splitlines())[-_TAIL:]
            lines += [f"The log of {name} ends:", *(f"  {one_line(_truncate(line))}" for line in tail)]
    return "\n".join(lines)


def _truncate(line: str) -> str:
    """The cause of an error is at its end."""
    return f"{line[:_HALF_WIDTH]} ... {line[-_HALF_WIDTH:]}" if len(line) > 2 * _HALF_WIDTH else line


def _collapse_repeats(lines: list[str]) -> list[str]:
    counted = ((line, len(list(repeats))) for line, repeats in itertools.groupby(lines))
    return [f"({count} times) {line}" if count > 1 else line for line, count in counted]
