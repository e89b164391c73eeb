"""Command groups. The lazy one imports a command only when it is used, so that `cvo --help` is fast."""

import pkgutil

import click
from click.shell_completion import CompletionItem

# With two of these, click would use the last in silence, and what the first names would be left out.
_ONLY_ONCE = {
    "--payload": "A release is one payload: put all its manifests in one folder.",
    **dict.fromkeys(("--capabilities", "--feature-gates"), "For several, write one list, such as A,B."),
    **dict.fromkeys(("--namespace", "--profile", "--exclude", "--feature-set"), ""),
}


class OrderedGroup(click.Group):
    """Lists its commands in the order they were added, and exits on Ctrl-C as shells expect."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, rest = super().resolve_command(ctx, args)
        if command and not isinstance(command, click.Group) and not ctx.resilient_parsing:  # As on Tab.
            _refuse_repeats(click.Context(command, ctx, name, resilient_parsing=True), rest)
        return name, command, rest

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            ctx.exit(130)  # click would exit 1, which here means "ran, and found something".


def _refuse_repeats(ctx: click.Context, args: list[str]) -> None:
    _, _, given = ctx.command.make_parser(ctx).parse_args(list(args))
    for option in given:
        for flag in _ONLY_ONCE.keys() & option.opts:
            if given.count(option) > 1 and not option.multiple:
                raise click.UsageError(f"{flag} may be given only once. {_ONLY_ONCE[flag]}".strip(), ctx)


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

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[CompletionItem]:
        """Offers the placeholders, without loading them. click finds them in the context's command."""
        listed = OrderedGroup(commands=self.commands, params=self.params)
        return listed.shell_complete(click.Context(listed, ctx), incomplete)
