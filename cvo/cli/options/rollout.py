"""The options that say how a release is applied."""

import click

from cvo.cli.options import install_order, wait_for
from cvo.cli.options.types import Integer, bundle, if_given
from cvo.status.decide_rollout import RolloutOptions

validate = click.option(
    "--validate",
    "strict_fields",
    type=click.Choice(["warn", "strict"]),
    default="warn",
    callback=if_given("strict"),
    help="strict, the default for components, refuses any unknown field; warn drops the harmless ones.",
)
take_from = click.option(
    "--take-from",
    multiple=True,
    metavar="NAME",
    help="Hand over that release's objects, where this one has them too. The unnamed one is `version`.",
)
# A command that has --timeout declares it itself, and it is bundled with these.
rollout_options = bundle(
    "rollout",
    RolloutOptions,
    click.option("--force", is_flag=True, help="Go on despite failed preconditions."),
    click.option(
        "--stand-ins",
        "placeholders",
        is_flag=True,
        help="Create the namespaces and CRDs that nothing defines.",
    ),
    click.option(
        "--workers",
        type=Integer(min=1),
        metavar="N",
        help="Chains at work at once. Default: install 32, update 16, else 2.",
    ),
    install_order,
    validate,
    wait_for,
    click.option(
        "--no-wait-workloads",
        "wait_workloads",
        is_flag=True,
        callback=lambda _context, _option, given: not given,
        help="Do not wait for rollouts and Jobs.",
    ),
    click.option(
        "--prune", is_flag=True, help="Afterwards, delete what cvo created and the release no longer has."
    ),
    take_from,
)
