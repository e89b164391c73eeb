"""Where an image is pulled from, by the rules of registries.conf or of a cluster's mirror sets. Pure."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from cvo.registry.errors import RegistryError
from cvo.registry.references import Reference


@dataclass(frozen=True, slots=True)
class Place:
    """A registry, or a path in one, that takes the place of a rule's prefix."""

    location: str
    """Empty for the image's own name."""
    insecure: bool = False
    by_digest: bool = True
    by_tag: bool = True


@dataclass(frozen=True, slots=True)
class RegistryRule:
    prefix: str
    origin: str
    """The file or objects that it comes from."""
    source: Place = Place("")
    mirrors: tuple[Place, ...] = ()
    blocked: bool = False

    def places(self, reference: Reference) -> list[Place]:
        """In the order in which to try them. A source that is among its mirrors is tried once."""
        mirrors = [each for each in self.mirrors if (each.by_digest if reference.digest else each.by_tag)]
        distinct: dict[tuple[str, bool], Place] = {}
        for place in (*mirrors, self.source):
            distinct.setdefault((self.name_at(place, reference), place.insecure), place)
        return list(distinct.values())

    def name_at(self, place: Place, reference: Reference) -> str:
        name = reference.full_name
        return place.location + name[matched_length(self.prefix, name) :] if place.location else name

    def reference_at(self, place: Place, reference: Reference) -> Reference:
        name = self.name_at(place, reference)
        moved = Reference.parse(name)
        if not moved.registry or moved.tag or moved.digest:
            raise RegistryError(
                f'{self.origin} turns it into "{name}", which is not HOST/REPOSITORY',
                f'Correct "{place.location}" there.',
            )
        return Reference(moved.registry, moved.repository, reference.tag, reference.digest)


def rule_for(rules: Iterable[RegistryRule], name: str) -> RegistryRule | None:
    """Only the longest prefix counts. Of two as long, a wildcard wins, as in containers/image."""
    matching = [rule for rule in rules if matched_length(rule.prefix, name)]
    return min(matching, key=lambda rule: (-len(rule.prefix), rule.prefix), default=None)


def matched_length(prefix: str, name: str) -> int:
    """How much of HOST/REPOSITORY the prefix stands for, or 0. `*.` stands for subdomains of any depth."""
    pattern = f"[^/]*{re.escape(prefix[1:])}" if prefix.startswith("*.") else re.escape(prefix)
    match = re.match(f"{pattern}(?=[:/]|$)", name)
    return match.end() if match else 0
