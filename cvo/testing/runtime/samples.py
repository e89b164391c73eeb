"""A test's samples: read from their files, checked against a release's CRDs, and created."""

import asyncio
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from cvo.apply import schemas
from cvo.apply.errors import invalid_fields
from cvo.apply.request_body import normalize
from cvo.apply.schema_check import unknown_fields
from cvo.errors import UsageError
from cvo.kube.client import Client
from cvo.kube.discovery import Discovery
from cvo.kube.errors import ApiError, KubeError
from cvo.kube.resources import NAMESPACES
from cvo.lint.spelling import meant
from cvo.objects import CRD, NAMESPACE, Identity, Json
from cvo.payload.components.contents import ProblemsError, Root
from cvo.payload.errors import PayloadError, Problem
from cvo.payload.kinds import Definition, is_built_in
from cvo.payload.manifests import Manifest
from cvo.payload.selected_payload import Payload
from cvo.testing.runtime import object_requests, retry_policy
from cvo.testing.runtime.cleanup import Cleanup
from cvo.testing.runtime.yaml_objects import Objects, manifests_in


class SampleError(UsageError):
    """The cluster would not take a sample."""


def read_samples(sources: Iterable[Objects]) -> list[Manifest]:
    """Each is a dict, a file, a folder with its subfolders, or a kustomization."""
    samples, problems = manifests_in(sources, "a sample", _files)
    _refuse([*problems, *_repeats(samples)])
    # A custom resource may name the others, and a webhook may look for them.
    return sorted(
        samples, key=lambda m: (m.identity.type not in (NAMESPACE, CRD), not is_built_in(m.identity.type))
    )


def _files(path: str) -> list[tuple[str, str]]:
    try:
        return [text[:2] for text in Root(Path()).manifests(path).rendering.texts]
    except ProblemsError as error:
        problems = (str(each) if each.path else each.text for each in error.problems)
        raise UsageError(f"cannot read the samples: {'; '.join(problems)}") from None


def _repeats(samples: Sequence[Manifest]) -> Iterator[Problem]:
    first: dict[Identity, Manifest] = {}
    for each in samples:
        if (other := first.setdefault(each.identity, each)) is not each:
            yield Problem(each.file.path, each.line, f"{each.identity} is also at {other.source}")


def _refuse(problems: Sequence[Problem]) -> None:
    if problems:
        lines = (f"\n  {problem}" for problem in PayloadError("", problems).problems)
        raise UsageError(f"the samples were not used:{''.join(lines)}")


def crds_of(payload: Payload) -> dict[str, Json]:
    return {task.name: payload.body(task) for task in payload.tasks if task.defines and task.applies}


def check_samples(samples: Sequence[Manifest], payload: Payload) -> None:
    """Against the CRDs of the release under which they will be created."""
    crds = {Definition.of(crd).kind: crd for crd in crds_of(payload).values()}

    def problems(sample: Manifest) -> Iterator[str]:
        kind, version = sample.identity.type, sample.api_version.rpartition("/")[2]
        of = f"{payload.release.version}, under which samples are created,"
        if kind not in crds:
            names = {f"{each.name}.{each.group}": each for each in crds}
            if not is_built_in(kind) and (near := meant(f"{kind.name}.{kind.group}", names)):
                yield f"{of} has no kind {kind.name}.{kind.group}; did you mean {near}?"
            elif siblings := sorted(each.name for each in crds if each.group == kind.group):
                yield f"{of} has no kind {kind.name}; those of {kind.group} are {', '.join(siblings)}"
        elif version not in (served := Definition.of(crds[kind]).versions):
            yield f"{of} serves {kind.name} at {', '.join(served)}, and not at {version}"
        elif schema := schemas.in_crd(crds[kind], version):
            yield from (f"{sample.identity}: {each}" for each in unknown_fields(sample.body(), schema))

    _refuse([Problem(each.file.path, each.line, text) for each in samples for text in problems(each)])


async def create_sample(
    client: Client, cleanup: Cleanup, sample: Manifest, namespace: str, seconds: float
) -> Manifest:
    """Returns it with its namespace. A webhook or a kind that is only starting gets `seconds`."""

    async def create() -> Identity:
        resource = await Discovery(client).resolve(sample.api_version, sample.identity.kind)
        body = normalize(sample.body(), resource, sample.identity.namespace or namespace)
        try:
            await object_requests.create(client, resource, body)
        except ApiError as error:
            if not error.missing_namespace:
                raise
            missing = NAMESPACES.new(error.missing_namespace)
            await client.apply(NAMESPACES, missing)
            cleanup.track(NAMESPACES.api_version, Identity.of(missing))
            await object_requests.create(client, resource, body)
        return Identity.of(body)

    try:
        identity = await retry_policy.retry(lambda: asyncio.wait_for(create(), seconds), seconds)
    except (KubeError, TimeoutError) as error:
        why = invalid_fields(error) if isinstance(error, ApiError) else str(error) or "no answer"
        raise SampleError(f"{sample.source}: the sample {sample.identity} was refused: {why}") from None
    cleanup.track(sample.api_version, identity)
    return replace(sample, identity=identity)
