"""What the user asked for on the command line: which release, and which of its contents."""

from dataclasses import dataclass, field, fields, replace
from pathlib import Path

from cvo.errors import UsageError
from cvo.objects import Json
from cvo.payload.cluster_facts import ClusterFacts
from cvo.payload.components.assemble import Assembler
from cvo.payload.components.detect import ComponentOptions, read_source
from cvo.payload.components.model import Source
from cvo.payload.exclusion_rules import Selection, Unmanaged
from cvo.payload.release import DEFAULT_PROFILE, LoadedRelease, checked_version, load_release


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
    components: ComponentOptions = field(default_factory=ComponentOptions)

    def load(self, profile: str = DEFAULT_PROFILE, *, keep_texts: bool = False) -> LoadedRelease:
        """A chart has no manifests yet: it is rendered once the cluster is known."""
        profile, version = self.profile or profile, checked_version(self.version)
        found = read_source(self.source, version, self.components)
        if isinstance(found, Source):
            if found.namespace and self.namespace not in (None, found.namespace):
                raise UsageError(
                    f'--namespace is "{self.namespace}", but the release was frozen for "{found.namespace}"',
                    f"Leave it out, or freeze the release with -n {self.namespace}.",
                )
            return Assembler(found, str(self.source), self.image, profile).release(None)
        return load_release(
            self.source, tree=found, version=version, image=self.image, profile=profile, keep_texts=keep_texts
        )

    def load_offline(self, *, installing: bool, keep_texts: bool = False) -> LoadedRelease:
        """For a command that has no cluster."""
        release = self.load(keep_texts=keep_texts)
        if not (components := release.components):
            return release
        names = frozenset(components.namespaces if installing else ())
        namespace = self.for_release(release).namespace or Selection().namespace
        return components.release(ClusterFacts(names, namespace))

    def for_release(self, release: LoadedRelease) -> "LoadOptions":
        """With the namespace that it was frozen for, as if that were given again."""
        fixed = release.components.fixed_namespace if release.components else None
        return replace(self, namespace=fixed) if fixed else self

    def over(self, base: Selection) -> Selection:
        """Each option that is set replaces the field of the same name."""
        options = {each.name: getattr(self, each.name, None) for each in fields(base)}
        return replace(base, **{name: value for name, value in options.items() if value is not None})
