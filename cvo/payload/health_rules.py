"""A release's own rule for the health of a kind, in CEL."""

import msgspec

from cvo.objects import Kind


class HealthRule(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True, rename="camel"):
    kind: str
    """`Kind.group`"""
    current: str
    in_progress: str = ""
    failed: str = ""

    @property
    def type(self) -> Kind:
        name, _, group = self.kind.partition(".")
        return Kind(group, name)

    def problems(self) -> dict[str, str]:
        """By its key, why an expression does not compile."""
        from cel_expr_python import cel  # Most releases have no rule.

        variables = ("apiVersion", "kind", "metadata", "spec", "status")
        environment, found = cel.NewEnv(variables=dict.fromkeys(variables, cel.Type.DYN)), {}
        for key, expression in msgspec.to_builtins(self).items():
            try:
                if key != "kind":
                    environment.compile(expression)
            except RuntimeError as error:
                found[key] = str(error)
        return found
