"""What the user asked for on the command line: which release, and which of its contents."""

from dataclasses import dataclass, fields, replace
from pathlib import Path

from cvo.objects import Json
from cvo.payload.exclusion_rules import Selection, Unmanaged
from cvo.payload.release import DEFAULT_PROFILE, LoadedRelease, load_release


@dataclass(frozen=True, slots=True)
class LoadOptions:
    """None leaves a choice to the cluster, or to the default."""

    source: Path
    version: str | None = None
    image: str | None = None
    profile: str | None = None
    exclude: str | None = None
    feature_set: str | None = None
    feature_gates: frozenset[str] | None = None
    capabilities: Json | None = None
    unmanaged: tuple[Unmanaged, ...] = ()
    namespace: str | None = None

    def load(self, profile: str = DEFAULT_PROFILE, *, keep_texts: bool = False) -> LoadedRelease:
        profile = self.profile or profile
        return load_release(
            self.source, version=self.version, image=self.image, profile=profile, keep_texts=keep_texts
        )

    def over(self, base: Selection) -> Selection:
        """Each option that is set replaces the field of the same name."""
        options = {field.name: getattr(self, field.name, None) for field in fields(base)}
        return replace(base, **{name: value for name, value in options.items() if value is not None})
