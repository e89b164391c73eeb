"""The options that choose a release's contents."""

import re
from dataclasses import dataclass
from pathlib import Path

import click

from cvo.cli.options.payload_source import locate, pull_chart, read_pipe
from cvo.cli.options.types import PATH, Decorator, bundle
from cvo.errors import UsageError
from cvo.objects import NAMESPACE_NAME
from cvo.payload import exclusion_rules
from cvo.payload.capabilities import parse_flag
from cvo.payload.components.detect import ComponentOptions
from cvo.payload.options import LoadOptions
from cvo.text import comma_separated


@dataclass(frozen=True)
class ContentFlags:
    """The raw flags. Only `load_options` checks and pulls, so a command can check its own flags first."""

    payload: str
    version: str | None = None
    release_image: str | None = None
    namespace: str | None = None
    profile: str | None = None
    exclude: str | None = None
    feature_set: str | None = None
    feature_gates: str | None = None
    capabilities: str | None = None
    unmanaged: tuple[str, ...] = ()
    recursive: bool = False
    values: tuple[Path, ...] = ()
    sets: tuple[str, ...] = ()
    release_name: str | None = None

    def load_options(self) -> LoadOptions:
        feature_set, namespace, image = self.feature_set, self.namespace, self.release_image
        if feature_set not in (None, *exclusion_rules.FEATURE_SETS):
            known = ", ".join(exclusion_rules.FEATURE_SETS)
            raise UsageError(f'--feature-set "{feature_set}" is not one of {known}')
        if namespace is not None and not NAMESPACE_NAME.fullmatch(namespace):
            raise UsageError(f'--namespace "{namespace}" is not a valid name for a namespace')
        if image is not None and not re.fullmatch(r"[-\w.:/@+\[\]]+", image, re.ASCII):
            raise UsageError(f'--release-image "{image}" is not an image reference')
        if any("=" not in each[1:] for each in self.sets):
            raise UsageError("--set must read KEY=VALUE")
        if any(re.search("[\ud800-\udfff]", each) for each in self.sets):
            raise UsageError("a value of --set is not UTF-8")
        source, pulled, is_chart = locate(self.payload, self.version)
        gates = self.feature_gates
        return LoadOptions(
            source,
            self.version,
            image or pulled,
            self.profile or None,
            self.exclude,
            feature_set,
            None if gates is None else frozenset(comma_separated(gates)),
            None if self.capabilities is None else parse_flag(self.capabilities),
            tuple(map(exclusion_rules.Unmanaged.parse, self.unmanaged)),
            namespace,
            ComponentOptions(
                self.recursive,
                self.values,
                self.sets,
                self.release_name,
                read_pipe(self.payload),
                is_image=bool(pulled),
                is_chart=is_chart,
                pull_chart=pull_chart,
            ),
        )


release_image = click.option(
    "--release-image", metavar="IMAGE", help="The release's name in the history. Default: a digest of it."
)


component_options = (
    click.option("--recursive", "-R", is_flag=True, help="Read the folder's subfolders too."),
    click.option(
        "--values",
        multiple=True,
        type=PATH,
        metavar="FILE",
        help="For cvo.toml or a chart. May be repeated.",
    ),
    click.option(
        "--set", "sets", multiple=True, metavar="KEY=VALUE", help="One such value. May be repeated."
    ),
    click.option(
        "--release-name", metavar="NAME", help="Helm's, for a lone chart. Default: the chart's name."
    ),
)


def content_options(*, with_release_image: bool = True) -> Decorator:
    """Passes the command a `content` argument.

    The command adds `--payload` itself, to have it first in its help, and may do so with `--release-image`.
    """
    return bundle(
        "content",
        ContentFlags,
        *component_options,
        click.option(
            "--version",
            metavar="X.Y.Z",
            help="For a payload that states none, or a chart at oci:// with no tag. Default: 0.0.0.",
        ),
        *([release_image] if with_release_image else []),
        click.option(
            "--namespace",
            "-n",
            metavar="NAME",
            help="For manifests with none. Default: the last run's, else the context's.",
        ),
        click.option(
            "--profile",
            metavar="NAME",
            envvar="CLUSTER_PROFILE",
            show_envvar=True,
            help="Default: the last run's, else self-managed-high-availability.",
        ),
        click.option(
            "--exclude",
            metavar="ID",
            envvar="EXCLUDE_MANIFESTS",
            show_envvar=True,
            help="Leave out manifests marked exclude.release.openshift.io/ID.",
        ),
        click.option("--feature-set", metavar="NAME", help="Default: the cluster's, else Default."),
        click.option("--feature-gates", metavar="A,B", help="The gates that are on. Default: the cluster's."),
        click.option(
            "--capabilities",
            metavar="A,B",
            help="Capabilities, and at most one baseline such as None or v4.18.",
        ),
        click.option(
            "--unmanaged",
            multiple=True,
            metavar="KIND/NS/NAME",
            help="Leave this object alone. May be repeated.",
        ),
    )
