"""Image references, and patterns that match them. Pure."""

import re
from collections.abc import Collection, Iterable

from cvo.payload.manifests import Manifest


def repository(image: str) -> str:
    """The reference without its tag and digest."""
    return re.sub(r"(:[^:/@]*)?(@.*)?$", "", image, count=1)


def unused(patterns: Collection[str], manifests: Iterable[Manifest]) -> list[str]:
    """The patterns whose image no manifest names, in a container or in any other text.

    If one pattern of a repository is used, all count as used: the others may be for another release.
    """
    text = b"".join(manifest.encoded for manifest in manifests).decode()
    named = (p for p in patterns if re.search(rf"(?<![\w./-]){re.escape(p)}(?![\w./-])", text))
    return sorted(
        set(patterns) - {p for used in named for p in patterns if repository(p) == repository(used)}
    )
