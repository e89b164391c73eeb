"""The option that limits how long a command waits."""

import click

from cvo.cli.options import parse_values
from cvo.cli.options.types import Decorator


def timeout_option(default: str = "30m", help: str = "When to give up; 0 for never.") -> Decorator:
    """Passes the command a `timeout` in seconds, or None for no limit."""
    return click.option(
        "--timeout",
        default=default,
        metavar="DURATION",
        callback=lambda _context, _option, text: parse_values.seconds("--timeout", text) or None,
        help=help,
    )
