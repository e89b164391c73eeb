"""Command groups. The lazy one imports a command only when it is used, so that `cvo --help` is fast."""

import pkgutil

import click


class OrderedGroup(click.Group):
    """Lists its commands in the order they were added, and exits on Ctrl-C as shells expect."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            ctx.exit(130)  # click would exit 1, which here means "ran, and found something".


class LazyCommand(click.Command):
    """A placeholder for the command `name` of `module`. `summary` repeats its help's first sentence."""

    def __init__(self, name: str, module: str, summary: str) -> None:
        super().__init__(name, help=summary)
        self._module = module

    def load(self) -> click.Command:
        command: click.Command = pkgutil.resolve_name(f"cvo.cli.commands.{self._module}:{self.name}")
        return command


class LazyGroup(OrderedGroup):
    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        command = super().get_command(ctx, cmd_name)
        return command.load() if isinstance(command, LazyCommand) else command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """Lists the placeholders, without loading them."""
        OrderedGroup(commands=self.commands).format_commands(ctx, formatter)
