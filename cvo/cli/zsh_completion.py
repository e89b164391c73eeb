"""zsh replaces the whole word with what is offered, so click's `json` would swallow `--output=`."""

from click.shell_completion import CompletionItem, ZshComplete


class FlagKeepingZshComplete(ZshComplete):
    def get_completions(self, args: list[str], incomplete: str) -> list[CompletionItem]:
        items = super().get_completions(args, incomplete)
        flag, equals, _ = incomplete.partition("=")
        if not (flag.startswith("-") and equals):
            return items
        return [CompletionItem(f"{flag}={item.value}") for item in items if item.type == "plain"]
