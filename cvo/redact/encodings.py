"""The ways in which a program may write a value that it quotes. Pure."""

import base64
import html
import json
from urllib.parse import quote, quote_plus

_GO_JSON = {ord(char): f"\\u{ord(char):04x}" for char in "<>&"}
_LONGEST = 256
"""Only the beginning of a longer value gets the rarer encodings, which bounds their time and memory."""


def in_strings(text: str) -> set[str]:
    """As it is, and inside a string of JSON, Go, Python or YAML."""
    start = text[:_LONGEST]
    in_json = {_in_json(start), json.dumps(start)[1:-1], _in_json(start).translate(_GO_JSON)}
    in_python = repr(start)[1:-1]
    in_go = repr(f'"{start}')[2:-1].replace("\\'", "'").replace('"', '\\"')
    in_yaml = (start.replace("'", "''"), " ".join(start.split()))
    return {text, _in_json(text), *in_json, *map(_in_json, in_json), in_go, in_python, *in_yaml}


def on_the_web(text: str) -> set[str]:
    """Inside HTML or a URL. Languages differ in what they escape."""
    start = text[:_LONGEST]
    in_url = (quote(start, safe) for safe in ("", "/", "$&+,;=", "!'()*"))
    long_key = text.replace("+", "%2B").replace("/", "%2F").replace("=", "%3D")
    return {html.escape(start), quote_plus(start), *in_url, long_key}


def in_base64(value: bytes) -> set[str]:
    """Alone, and at each of the three offsets that it can have inside a longer text."""
    start = value[:_LONGEST]
    inside = (base64.b64encode(start[skip : len(start) - (len(start) - skip) % 3]) for skip in range(3))
    return {form.decode() for form in (base64.b64encode(value), base64.urlsafe_b64encode(start), *inside)}


def as_numbers(value: bytes) -> set[str]:
    """In hexadecimal, and as Go prints bytes with %v and %#v."""
    start = value[:_LONGEST]
    return {start.hex(), " ".join(map(str, start)), ", ".join(map(hex, start))}


def _in_json(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)[1:-1]
