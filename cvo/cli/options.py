"""The options that several commands share."""

import re
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from cvo.errors import UsageError
from cvo.times import parse_duration

if TYPE_CHECKING:
    from cvo.payload.choices import Choices

OCI = "oci://"


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


class Provider(StrEnum):
    LOCAL = "local"
    KIND = "kind"


class InstallOrder(StrEnum):
    PARALLEL = "parallel"
    LEVELS = "levels"


def option(*names: str, metavar: str, help: str, envvar: str | None = None) -> object:
    return typer.Option(*names, metavar=metavar, help=help, envvar=envvar, show_default=False)


Output = Annotated[Format, typer.Option("--output", "-o", help="json is for programs.")]
Kubeconfig = Annotated[
    Path | None,
    option("--kubeconfig", metavar="FILE", help="Default: KUBECONFIG, ~/.kube/config, or the pod's."),
]
Context = Annotated[str | None, option("--context", metavar="NAME", help="Default: the current context.")]
PayloadPath = Annotated[
    str,
    option(
        "--payload",
        metavar="PATH",
        help="A release or a folder of manifests, a tar archive of either, or oci://IMAGE.",
    ),
]
Version = Annotated[
    str | None,
    option("--version", metavar="X.Y.Z", help="For a payload with no release-metadata. Default: 0.0.0."),
]
ReleaseImage = Annotated[
    str | None,
    option(
        "--release-image", metavar="IMAGE", help="The release's name in the history. Default: a digest of it."
    ),
]
Namespace = Annotated[
    str | None,
    option("--namespace", "-n", metavar="NAME", help="For manifests with none. Default: the context's."),
]
Profile = Annotated[
    str | None,
    option(
        "--profile",
        metavar="NAME",
        envvar="CLUSTER_PROFILE",
        help="Default: the last run's, else self-managed-high-availability.",
    ),
]
Exclude = Annotated[
    str | None,
    option(
        "--exclude",
        metavar="ID",
        envvar="EXCLUDE_MANIFESTS",
        help="Leave out manifests marked exclude.release.openshift.io/ID.",
    ),
]
FeatureSet = Annotated[
    str | None, option("--feature-set", metavar="NAME", help="Default: the cluster's, else Default.")
]
FeatureGates = Annotated[
    str | None,
    option("--feature-gates", metavar="A,B", help="The gates that are on. Default: the cluster's."),
]
Capabilities = Annotated[
    str | None,
    option(
        "--capabilities", metavar="A,B", help="Capabilities, and at most one baseline such as None or v4.18."
    ),
]
Unmanaged = Annotated[
    list[str] | None,
    option("--unmanaged", metavar="KIND/NS/NAME", help="Leave this object alone. May be repeated."),
]

Force = Annotated[bool, typer.Option("--force", help="Go on despite failed preconditions.")]
StandIns = Annotated[
    bool, typer.Option("--stand-ins", help="Create the namespaces and CRDs that nothing defines.")
]
Workers = Annotated[
    int | None,
    typer.Option(min=1, metavar="N", help="Chains at work at once. Default: install 32, update 16, else 2."),
]
Order = Annotated[InstallOrder, typer.Option(help="levels orders an install like an update.")]
NoWaitWorkloads = Annotated[
    bool, typer.Option("--no-wait-workloads", help="Do not wait for rollouts and Jobs.")
]
Prune = Annotated[
    bool, typer.Option("--prune", help="Afterwards, delete what cvo created and the release no longer has.")
]
Stream = Annotated[
    Format, typer.Option("--output", "-o", help="json streams the events to stdout, one a line.")
]

ProviderOption = Annotated[Provider, typer.Option(help="local needs no container engine and no root.")]
Run = Annotated[
    list[str] | None,
    option(
        "--run",
        metavar="IMAGE=COMMAND",
        help="local: run that image's containers as this command, which may use {kubeconfig}, {namespace} "
        "and {port}. May be repeated.",
    ),
]
NodeImage = Annotated[
    str | None,
    option("--node-image", metavar="IMAGE", help="kind: default CVO_KIND_NODE_IMAGE, else kind's own."),
]
KindConfig = Annotated[
    Path | None,
    option("--kind-config", metavar="FILE", help="kind: its configuration. Default: CVO_KIND_CONFIG."),
]
Load = Annotated[
    list[str] | None, option("--load", metavar="IMAGE", help="kind: copy a local image in. May be repeated.")
]


def pairs(flag: str, texts: list[str] | None) -> dict[str, str]:
    split = [text.partition("=") for text in texts or ()]
    for key, _, value in split:
        if not key or not value:
            raise UsageError(f'{flag} "{key}" must read NAME=VALUE')
    return {key: value for key, _, value in split}


def seconds(flag: str, text: str) -> float:
    try:
        return parse_duration(text)
    except ValueError as error:
        raise UsageError(f"{flag}: {error}") from None


def locate(payload: str) -> tuple[Path, str | None]:
    """Where the payload is on disk, once pulled if it is an image, and then that image's name by digest."""
    if not payload.startswith(OCI):
        if not payload or "://" in payload:
            raise UsageError(
                f'--payload "{payload}" is not a folder or a tar archive',
                f"For a release image, write {OCI}HOST/REPOSITORY:TAG.",
            )
        return Path(payload), None

    import asyncio

    from cvo.registry.access import RegistryAccess
    from cvo.registry.errors import RegistryError
    from cvo.registry.pulling import pull
    from cvo.registry.references import Reference

    image = payload.removeprefix(OCI)
    try:
        pulled = asyncio.run(pull(image, RegistryAccess.from_environment()))
    except RegistryError as error:
        raise UsageError(str(error), error.advice) from None
    return pulled.folder, str(Reference.parse(image).at(pulled.digest))


def choices(
    payload: str,
    version: str | None,
    release_image: str | None,
    namespace: str | None,
    profile: str | None,
    exclude: str | None,
    feature_set: str | None,
    feature_gates: str | None,
    capabilities: str | None,
    unmanaged: list[str] | None,
) -> "Choices":
    from cvo.payload import inclusion
    from cvo.payload.capabilities import parse_flag
    from cvo.payload.choices import Choices

    if feature_set not in (None, *inclusion.FEATURE_SETS):
        raise UsageError(f'--feature-set "{feature_set}" is not one of {", ".join(inclusion.FEATURE_SETS)}')
    if namespace is not None and not re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", namespace):
        raise UsageError(f'--namespace "{namespace}" is not a valid name for a namespace')
    if release_image is not None and not re.fullmatch(r"[-\w.:/@+\[\]]+", release_image, re.ASCII):
        raise UsageError(f'--release-image "{release_image}" is not an image reference')
    source, pulled = locate(payload)
    return Choices(
        source,
        version,
        release_image or pulled,
        profile or None,
        exclude,
        feature_set,
        None if feature_gates is None else frozenset(map(str.strip, feature_gates.split(","))) - {""},
        None if capabilities is None else parse_flag(capabilities),
        tuple(map(inclusion.Unmanaged.parse, unmanaged or ())),
        namespace,
    )
