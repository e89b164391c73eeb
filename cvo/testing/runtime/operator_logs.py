"""Reads the logs of an operator's containers."""

import itertools
import re
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from cvo.explain.evidence import shortened
from cvo.kube.by_name import key_of
from cvo.kube.errors import KubeError
from cvo.kube.resources import PODS
from cvo.objects import Json, mappings
from cvo.testing.runtime.session import Session
from cvo.text import one_line

_TAIL = 8
_WIDTH = 260
_SEARCHED = 1000
_ERROR = re.compile(r"^[EF]\d{4} |(?i:error|exception|panic|fatal|failed)\b")
_PASSING = re.compile(r"\b(INFO|DEBUG)\b|storage is \(re\)initializing|the object has been modified")


async def logs(session: Session, operator: str) -> dict[str, str]:
    """The log of each run of the operator's containers, oldest first. Only local runs outlast their pods."""
    own, observer = session.workloads_of(operator), session.observer
    if session.provider.runs_processes and (folder := session.provider.folder):
        names = {e.name.replace("/", "_") for e in observer.timeline().of("pod") if e.data["workload"] in own}
        return _read(file for name in names for file in (folder.path / "pods").glob(f"{name[:150]}*/*.log"))
    found: dict[str, str] = {}
    for pod in list(observer.pods.objects.values()):
        found |= await of_pod(session, pod) if observer.workload_of(pod) in own else {}
    return found


async def of_pod(session: Session, pod: Json) -> dict[str, str]:
    if session.provider.runs_processes and (folder := session.provider.folder):
        return _read(folder.pod(pod).glob("*.log"))
    found, (namespace, name) = {}, key_of(pod)
    for status in mappings(pod, "status", "containerStatuses"):
        for previous in (True, False):
            with suppress(KubeError):
                params = {"container": status["name"], "previous": str(previous).lower()}
                text = await session.client.transport.text(PODS.path(namespace, name, "log"), params)
                found[f"{namespace}_{name}_{status['name']}.{status['restartCount'] - previous}"] = text
    return found


def _read(files: Iterable[Path]) -> dict[str, str]:
    return {
        f"{file.parent.name.rpartition('_')[0]}_{file.stem}": file.read_text(errors="replace")
        for file in sorted(files, key=lambda file: file.stat().st_mtime)
    }


async def log_tails(session: Session, operators: Collection[str]) -> str:
    return "\n".join([line for name in operators for line in tails(session, await logs(session, name), 2)])


def tails(session: Session, texts: Mapping[str, str], count: int) -> list[str]:
    """The ends of the last `count` logs that are not empty."""
    lines: list[str] = []
    for name, text in [(name, text) for name, text in texts.items() if text.strip()][-count:]:
        tail = _collapse_repeats(session.redactor.text(text).splitlines())[-_TAIL:]
        lines += [f"The log of {name} ends:", *(f"  {one_line(_truncate(line))}" for line in tail)]
    return lines


def last_errors(session: Session, texts: Mapping[str, str]) -> list[str]:
    """Lines that differ only in their numbers count as one."""
    lines = (
        line
        for text in texts.values()
        for line in text.splitlines()[-_SEARCHED:]
        if _ERROR.search(line) and not _PASSING.search(line)
    )
    distinct = {re.sub(r"[\da-f-]*\d[\da-f-]*", "", line): line for line in lines}
    return [one_line(_truncate(session.redactor.text(line))) for line in list(distinct.values())[-3:]]


def _truncate(line: str) -> str:
    return shortened(line.replace("\t", "  "), _WIDTH)


def _collapse_repeats(lines: list[str]) -> list[str]:
    counted = ((line, len(list(repeats))) for line, repeats in itertools.groupby(lines))
    return [f"({count} times) {line}" if count > 1 else line for line, count in counted]
