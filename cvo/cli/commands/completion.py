"""`cvo completion`"""

import click
from click.shell_completion import get_completion_class


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the script that makes a shell complete cvo's commands.

    \b
    bash, in ~/.bashrc:                  eval "$(cvo completion bash)"
    zsh, in ~/.zshrc after compinit:     eval "$(cvo completion zsh)"
    fish, in ~/.config/fish/config.fish: cvo completion fish | source
    """
    completer = get_completion_class(shell)
    assert completer
    print(completer(context.find_root().command, {}, "cvo", "_CVO_COMPLETE").source())
