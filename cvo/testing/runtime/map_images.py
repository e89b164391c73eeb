"""Maps each image of a release to the local command that runs in its place. Pure."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from cvo.errors import UsageError
from cvo.objects import WORKLOADS, Json, dig, mappings
from cvo.payload.image_patterns import unused
from cvo.payload.selected_payload import Payload
from cvo.testenv.container_command import Command, Runs, mapped_containers
from cvo.testing.releases import Release, images_matching

PodSpecs = Mapping[str, list[Json]]
"""Those of each operator's own workloads."""

SOLE_IMAGE = ""
"""For a run: the one image that the release's operators use."""


@dataclass(frozen=True, slots=True)
class Run:
    image: str
    command: Command
    version: str | None = None


def commands_for(
    runs: Iterable[Run], release: Release, payload: Payload, specs: PodSpecs, images: Mapping[str, str]
) -> Runs:
    """`images` gives the final name of each pullspec in the manifests."""
    commands: dict[str, Command] = {}
    applicable = (run for run in runs if run.version in (None, release.version))
    for run in sorted(applicable, key=lambda run: run.version is not None):
        if run.image == SOLE_IMAGE:
            every = (spec for own in specs.values() for spec in own)
            found = sorted({first["image"] for spec in every for first in mappings(spec, "containers")[:1]})
            if len(found) != 1:
                raise UsageError(
                    f"the operators of {release.version} use {len(found)} images: {', '.join(found)}",
                    "Write IMAGE=COMMAND, to say which one the command replaces.",
                )
        else:
            found = [images[original] for original in images_matching(release, run.image)]
        if not found and unused([run.image], payload.release.manifests):
            raise UsageError(
                f"{run.image} matches no image of release {release.version}: {', '.join(images)}"
            )
        commands |= dict.fromkeys(found or [run.image], run.command)
    return commands


def mapped_operators(commands: Runs, specs: PodSpecs) -> set[str]:
    return {name for name in specs if any(mapped_containers(commands, spec) for spec in specs[name])}


def pod_specs(payload: Payload, plans: Mapping[str, Json]) -> PodSpecs:
    workloads = [task for task in payload.tasks if task.applies and task.type in WORKLOADS]
    specs = {task.identity.ref: dig(payload.body(task), "spec", "template", "spec") for task in workloads}
    return {name: [specs[ref] for ref in plan["workloads"]] for name, plan in plans.items()}
