"""The options that choose a cluster."""

import click

from cvo.cli.options.types import PATH, bundle
from cvo.kube.connection_config import ConnectionOptions

connection_options = bundle(
    "connection",
    ConnectionOptions,
    click.option(
        "--kubeconfig", type=PATH, metavar="FILE", help="Default: KUBECONFIG, ~/.kube/config, or the pod's."
    ),
    click.option("--context", metavar="NAME", help="Default: the current context."),
)
