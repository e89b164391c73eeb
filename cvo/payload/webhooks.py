"""Reads an admission webhook configuration."""

from cvo.objects import Json, Kind, mappings


def admitting(configuration: Json, kind: Kind, plural: str = "", *, own: bool = True) -> list[Json]:
    """Its webhooks that see an object of the kind as it is written. With no `plural`, the group decides.

    A webhook for all groups counts only for the `own` kinds of its component. Its own pods may need others.
    """

    groups = (kind.group, "*") if own else (kind.group,)

    def covers(rule: Json) -> bool:
        def has(key: str, *wanted: str) -> bool:
            return isinstance(rule.get(key), list) and any(each in wanted for each in rule[key])

        return (
            has("apiGroups", *groups)
            and has("operations", "CREATE", "UPDATE", "*")
            and (not plural or has("resources", plural, "*", "*/*"))
        )

    return [each for each in mappings(configuration, "webhooks") if any(map(covers, mappings(each, "rules")))]
