"""Text from a payload or a cluster passes here on its way to a terminal, and stays text."""

import re

# Control characters, and those that reorder or break a line unseen.
_UNSAFE = re.compile(
    "[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def one_line(text: object) -> str:
    return _UNSAFE.sub(lambda match: match[0].encode("unicode_escape").decode(), str(text))


def indented(text: str, indent: str = "  ") -> str:
    """Keeps line breaks, and indents what follows each so that it cannot pass for a line of ours."""
    return f"\n{indent}".join(one_line(line.removeprefix("  ")) for line in text.split("\n"))
