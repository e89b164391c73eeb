"""Refuses a manifest whose unknown fields may not be dropped, before it is sent."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path

from cvo.apply import schemas
from cvo.apply.errors import ManifestError
from cvo.apply.schema_check import UnknownField, has_path, unknown_fields
from cvo.apply.schema_reader import read_schemas
from cvo.errors import UsageError
from cvo.kube.client import Client
from cvo.kube.discovery import Discovery
from cvo.kube.errors import KubeError
from cvo.kube.retry import retry_transient
from cvo.objects import CLUSTER_OPERATOR, Json, Kind
from cvo.payload.errors import PayloadError, Problem
from cvo.payload.field_lines import FieldLines
from cvo.payload.field_paths import spelled
from cvo.payload.ignored_fields import doubt
from cvo.payload.kinds import is_built_in
from cvo.payload.release import load_release
from cvo.payload.selected_payload import Payload
from cvo.payload.task import Task

_ADVICE = "Correct each field, or remove it. `kubectl explain` lists the fields of a kind."
_OR_DROP = "To have them dropped with a warning, pass --validate warn."
_RETRY_SECONDS = 30
_EXTENSION_SECONDS = 5

_Found = dict[Task, list[UnknownField]]


class FieldCheck:
    """It keeps verdicts and no schemas, so that a resident operator stays small."""

    def __init__(
        self,
        client: Client,
        discovery: Discovery,
        payload: Payload,
        warn: Callable[[str], None],
        *,
        strict: bool,
    ) -> None:
        self._client, self._discovery, self._warn = client, discovery, warn
        self._payload, self._strict = payload, strict
        self._applied = [task for task in payload.tasks if task.applies]
        self._crds = {task.defines.kind: task for task in self._applied if task.defines}
        self._passed: set[Task] = set()
        self._reading: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def before_rollout(self) -> dict[Task, tuple[str, ...]]:
        """Raises PayloadError with all that is refused. Returns the fields that will be dropped."""
        by_version: dict[str, list[Task]] = defaultdict(list)
        for task in self._applied:
            by_version[task.api_version].append(task)
        results = await asyncio.gather(*map(self._as_far_as_known, by_version.values()))
        found = {task: fields for result in results for task, fields in result.items() if fields}
        if problems := await self._problems(found):
            may_drop = not any(field.harm for fields in found.values() for field in fields)
            advice = f"{_ADVICE} {_OR_DROP}" if may_drop else _ADVICE
            raise PayloadError(self._payload.release.source, problems, advice)
        return {task: tuple(spelled(field.path) for field in fields) for task, fields in found.items()}

    async def before_sending(self, task: Task) -> None:
        """Raises ManifestError. An operator may have brought or changed the kind since the rollout began."""
        if not self._may_change(task):
            return
        async with self._reading[task.api_version]:
            if task in self._passed:
                return
            alike = [t for t in self._applied if (t.api_version, t.kind) == (task.api_version, task.kind)]
            found = await self._unknown(alike)
            self._passed.update(each for each, fields in found.items() if not self._refused(fields))
        if problems := await self._problems({task: found.get(task, [])}):
            raise ManifestError("; ".join(map(str, problems)), _ADVICE)

    def _may_change(self, task: Task) -> bool:
        return not (is_built_in(task.type) or task.type in self._crds or task.type == CLUSTER_OPERATOR)

    async def _as_far_as_known(self, tasks: list[Task]) -> _Found:
        """An extension API that is down must not block the release that would repair it."""
        sure = [task for task in tasks if not self._may_change(task)]
        found = await retry_transient(partial(self._unknown, sure), seconds=_RETRY_SECONDS)
        with suppress(KubeError, TimeoutError):
            async with asyncio.timeout(_EXTENSION_SECONDS):
                found |= await self._unknown([task for task in tasks if self._may_change(task)])
        return found

    async def _unknown(self, tasks: list[Task]) -> _Found:
        """The tasks are of one API version. Those of a kind that is not served yet are left out."""
        known = await self._schemas(tasks[0].api_version, {task.type for task in tasks}) if tasks else {}
        for task in tasks:
            self._check_ignored(task, known.get(task.kind, [schemas.ANYTHING]))
        body = self._payload.body
        return {task: _unknown_to_all(body(task), known[task.kind]) for task in tasks if task.kind in known}

    def _check_ignored(self, task: Task, known: list[Json]) -> None:
        """A mistyped path would leave managed the very field that the user means to protect."""
        for field in self._payload.manifest(task).ignored_fields:
            if field.fill or any(has_path(schema, field.path) for schema in known):
                continue
            if not doubt(field, task.type, [self._payload.body(task)]):  # That has its own warning.
                self._warn(
                    f'cvo.toml ignores {field} in "{task.component}", but no {task.kind} has such a field'
                )

    async def _schemas(self, api_version: str, kinds: set[Kind]) -> dict[str, list[Json]]:
        """A kind has two if its CRD is create-only: the copy in the cluster stays, and may differ."""
        known: dict[str, list[Json]] = {}
        asked = set()
        for kind in kinds:
            if kind == CLUSTER_OPERATOR:  # Only its metadata is sent.
                known[kind.name] = [schemas.ANY_RESOURCE]
                continue
            crd = self._crds.get(kind)
            if crd and (own := schemas.in_crd(self._payload.body(crd), api_version.rpartition("/")[2])):
                known[kind.name] = [own]
            if not crd or crd.create_only:
                asked.add(kind.name)
        async with self._client.kinds_at_once:
            served = await read_schemas(self._client, self._discovery, api_version, asked)
        for name, schema in served.items():
            if schema is None:
                self._warn(f"the server has no schema for {name} in {api_version}, so it is not validated")
            known.setdefault(name, []).append(schema or schemas.ANY_RESOURCE)
        return known

    def _refused(self, fields: Iterable[UnknownField]) -> list[UnknownField]:
        return [field for field in fields if field.harm or self._strict]

    async def _problems(self, found: _Found) -> list[Problem]:
        refused = [(task, field) for task, fields in found.items() for field in self._refused(fields)]
        return await asyncio.to_thread(_located, self._payload, refused) if refused else []


def _unknown_to_all(body: Json, known: list[Json]) -> list[UnknownField]:
    first, *others = [unknown_fields(body, schema) for schema in known]
    return [field for field in first if all(field.path in {f.path for f in other} for other in others)]


def _located(payload: Payload, refused: list[tuple[Task, UnknownField]]) -> list[Problem]:
    """The files of a numbered layout are read again, since their text is not kept."""
    release, lines = payload.release, FieldLines(payload.release.texts)
    if not release.texts:
        with suppress(UsageError):
            source = Path(release.source)
            again = load_release(source, image=release.image, profile=release.profile, keep_texts=True)
            lines = FieldLines(again.texts)
    manifests = [(payload.manifest(task), field) for task, field in refused]
    return [Problem(m.file.path, lines.of(m, field.path), f"{m.identity}: {field}") for m, field in manifests]
