"""Chooses the images of an index from which a release may be read."""

from dataclasses import dataclass

from cvo.registry.errors import NotFoundError, RegistryError
from cvo.registry.manifests import ANY_PLATFORM, MAX_LAYERS, Descriptor, Image, Index
from cvo.registry.repository import Repository

# The variants that any machine of an architecture is taken to run, best first.
_BASELINES = {"amd64": ("", "v1"), "arm64": ("", "v8"), "arm": ("v7", "v6", "v5", "")}


@dataclass(frozen=True, slots=True)
class ChosenImages:
    by_platform: dict[str, Image]
    """One for the architecture. Failing that, one for each platform that the registry has."""
    lacks_own: bool = False
    """The index lists the architecture, but the registry does not have that image."""


async def choose_images(repository: Repository, index: Index, architecture: str) -> ChosenImages:
    """cvo runs nothing from an image, so one for another architecture may do."""
    own = f"linux/{architecture}"
    pending = list(index.images)
    others: dict[str, Image] = {}
    missing: list[str] = []
    for _ in range(MAX_LAYERS):
        entry = min(pending, key=lambda each: _rank(each, architecture))
        pending.remove(entry)
        try:
            found = await repository.manifest(entry.digest, entry.size)
        except NotFoundError:
            missing.append(entry.platform)
        else:
            if isinstance(found, Index):
                pending += found.images
            elif entry.platform in (own, ANY_PLATFORM):
                return ChosenImages({entry.platform: found})
            else:
                others.setdefault(entry.platform, found)
        if not pending:
            break
    else:
        raise RegistryError(f"its nested indexes list more than {MAX_LAYERS} images")
    if not others:
        raise RegistryError(
            f"the registry has its index, but none of its images ({', '.join(sorted(set(missing)))})",
            "Copy it there again with its images, as `skopeo copy --all` does.",
        )
    for_linux = {platform: image for platform, image in others.items() if platform.startswith("linux/")}
    return ChosenImages(for_linux or others, lacks_own=own in missing)


def _rank(entry: Descriptor, architecture: str) -> tuple[int, int]:
    """The lowest is tried first, and of equals the first in the index."""
    if entry.platform == f"linux/{architecture}":
        baselines = _BASELINES.get(architecture, ("",))
        return 0, baselines.index(entry.variant) if entry.variant in baselines else len(baselines)
    if entry.platform == ANY_PLATFORM:
        return 1, 0 if entry.is_index else 1
    return 2, 0
