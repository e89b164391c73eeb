"""Text from a payload or a cluster passes here on its way to a terminal, and stays text."""

import re

# Control characters, and those that reorder or break a line unseen.
_UNSAFE = re.compile(
    "[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
# The second form is a password with an unescaped / or ?, which shows as a port that is no number.
_LOGIN = re.compile(r"^([^/]*//)(?:[^/?]*|[^/?:\[]*:(?!\d+[/?]).*)@", re.DOTALL)
# `USER:PASSWORD@HOST`, from someone who has left out the scheme or one of its slashes.
_BARE_LOGIN = re.compile(r"^[^/:\[]*:(?!//|\d+/).*@", re.DOTALL)


def one_line(text: object) -> str:
    return _UNSAFE.sub(lambda match: match[0].encode("unicode_escape").decode(), str(text))


def indented(text: str, indent: str = "  ") -> str:
    """Keeps line breaks, and indents what follows each so that it cannot pass for a line of ours."""
    return f"\n{indent}".join(one_line(line.removeprefix("  ")) for line in text.split("\n"))


def public_url(url: str) -> str:
    """Without the user, password and query, where a secret may be."""
    without_login = _BARE_LOGIN.sub("", _LOGIN.sub(r"\1", url))
    return re.sub(r"[?#].*", "", without_login, flags=re.DOTALL)


def comma_separated(text: str) -> list[str]:
    """The items of `a, b,`, without spaces round them or empty ones."""
    return [item.strip() for item in text.split(",") if item.strip()]


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count} {noun}s"
