"""Makes a release ready for one cluster: its files, its images' names and what runs them. It blocks."""

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from cvo.objects import Json
from cvo.payload.exclusion_rules import Selection
from cvo.payload.release import LoadedRelease
from cvo.payload.selected_payload import Payload, select
from cvo.plan.graph import Mode
from cvo.plan.model import Plan
from cvo.testenv.container_command import Runs
from cvo.testing import releases
from cvo.testing.release_sources import rendered_offline
from cvo.testing.releases import Release
from cvo.testing.runtime.map_images import Run, commands_for
from cvo.testing.runtime.providers import Provider
from cvo.testing.runtime.rollout import operator_plans


@dataclass(frozen=True, slots=True)
class Staged:
    folder: Path
    loaded: LoadedRelease
    payload: Payload
    """With its charts rendered as they would be with no cluster."""
    origins: dict[str, str]
    """For each file of an assembled release, the one that the author wrote."""
    images: dict[str, str]
    """The final name of each pullspec in the manifests."""
    plans: dict[str, Json]
    commands: Runs


def stage(
    release: Release, provider: Provider, runs: Sequence[Run], folder: Path, *, own_tags: bool
) -> Staged:
    """With `own_tags`, every image gets this version's tag. Otherwise only those that run as commands."""
    names = releases.image_names(release)
    runs = runs if provider.runs_processes else ()
    if not own_tags:
        # A new tag on an operand's image would make a needless restart look needed.
        mapped = preview(release, runs).commands if runs else {}
        names = {key: (real, wanted if real in mapped else real) for key, (real, wanted) in names.items()}
    placed = provider.place_images(dict(names.values()))
    return _load(release, runs, folder, {key: placed[real] for key, (real, _) in names.items()})


def preview(release: Release, runs: Sequence[Run]) -> Staged:
    """With no cluster, and with the images as they are. Raises on any error in the manifests or the runs."""
    images = {original: real for original, (real, _) in releases.image_names(release).items()}
    with tempfile.TemporaryDirectory() as folder:
        return _load(release, runs, Path(folder), images)


def _load(release: Release, runs: Sequence[Run], folder: Path, images: Mapping[str, str]) -> Staged:
    loaded, origins = releases.load(release, images, folder)
    namespace = releases.namespace_of(release)
    payload = select(rendered_offline(loaded, namespace), Selection(namespace=namespace or "default"))
    plans = operator_plans(Plan.of(payload, Mode.UPDATE))
    commands = commands_for(runs, release, payload, plans, images)
    return Staged(folder, loaded, payload, origins, dict(images), plans, commands)
