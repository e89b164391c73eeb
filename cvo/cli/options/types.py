"""Parameter types for click, and a way to pass several options as one value."""

import functools
import math
from collections.abc import Callable
from dataclasses import fields
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

Command = Callable[..., None]
Decorator = Callable[[Command], Command]

PATH = click.Path(path_type=Path)
PATH_TEXT = click.Path(readable=False, allow_dash=True)
"""Text that is usually a path, and may be `-` or a URL. It stays as typed, and the shell completes it."""


class OneOf(click.Choice[StrEnum]):
    """A member of an enum, written as its value; click would ask for its name."""

    def normalize_choice(self, choice: object, ctx: click.Context | None) -> str:
        return str(choice)


class Integer(click.IntRange):
    name = "integer"  # Or "x" is said not to be a valid "integer range".


class Number(click.FloatRange):
    name = "number"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        number: float = super().convert(value, param, ctx)
        if math.isnan(number):  # It is neither below nor above any range.
            self.fail(f"{value!r} is not a valid number.", param, ctx)
        return number


class _SometimesRequired(click.Parameter):
    """Required for one form of a command. The command raises `missing` once it knows which form it has."""

    def process_value(self, ctx: click.Context, value: Any) -> Any:
        try:
            return super().process_value(ctx, value)
        except click.MissingParameter:
            return () if self.nargs == -1 else None


class SometimesRequiredArgument(_SometimesRequired, click.Argument):
    pass


class SometimesRequiredOption(_SometimesRequired, click.Option):
    def get_help_extra(self, ctx: click.Context) -> click.types.OptionHelpExtra:
        return {}


def suggest(*words: str) -> Callable[[click.Context, click.Parameter, str], list[str]]:
    """Completes an option that takes these words, and others too."""
    return lambda _context, _option, typed: [word for word in words if word.startswith(typed)]


def missing(name: str) -> click.MissingParameter:
    context = click.get_current_context()
    return click.MissingParameter(
        ctx=context, param=next(p for p in context.command.params if p.name == name)
    )


def if_given(choice: str) -> Callable[[click.Context, click.Parameter, str], bool | None]:
    """A callback that says whether this was the choice. None leaves the default to the kind of release."""

    def callback(context: click.Context, option: click.Parameter, value: str) -> bool | None:
        is_default = context.get_parameter_source(option.name or "") is click.core.ParameterSource.DEFAULT
        return None if is_default else value == choice

    return callback


def stacked(*options: Decorator) -> Decorator:
    """Adds the options, in this order."""

    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def bundle(name: str, kind: type["DataclassInstance"], *options: Decorator) -> Decorator:
    """Adds the options. The command gets one `kind` in place of all the values named like its fields."""

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def bundled(**values: Any) -> None:
            names = [field.name for field in fields(kind) if field.name in values]
            value = kind(**{key: values.pop(key) for key in names})
            command(**values, **{name: value})

        return stacked(*options)(bundled)

    return decorate
