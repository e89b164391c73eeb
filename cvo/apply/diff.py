"""The difference between two states of an object, as a unified diff of YAML with no Secret values. Pure."""

import json
import re
from contextlib import suppress
from functools import lru_cache
from typing import Any

from cvo.apply.match_lines import LineMatcher
from cvo.apply.request_body import SET_BY_SERVER
from cvo.objects import SECRET, Identity, Json, dig
from cvo.redact import MASK, without_values_of

_Line = tuple[str, str]
"""The path of a field, and a line of its text."""

_CONTEXT = 3
_SECRET_SECTIONS = ("data", "stringData")
_SECRET_ANNOTATIONS = ("kubectl.kubernetes.io/last-applied-configuration", "openshift.io/token-secret.value")
_PLAIN = re.compile(r"[A-Za-z/](?:[^:#]|:(?=[^ ])|(?<! )#)*(?<! )")
_KEYWORDS = frozenset({"y", "n", "yes", "no", "on", "off", "true", "false", "null"})


def unified(before: Json | None, after: Json | None) -> str:
    """Empty where they differ only in what the server keeps for itself."""
    old, new = _without_noise(before), _without_noise(after)
    if old == new:
        return ""
    if Identity.of(old or new).type == SECRET:
        old, new = _masked(old, new, "before"), _masked(new, old, "after")
    return "\n".join(_hunks(yaml_lines(old) if old else [], yaml_lines(new) if new else []))


def _without_noise(obj: Json | None) -> Json:
    if obj is None:
        return {}
    metadata = {k: v for k, v in obj["metadata"].items() if k not in SET_BY_SERVER and v != {}}
    return {key: value for key, value in obj.items() if key != "status"} | {"metadata": metadata}


def _masked(secret: Json, other: Json, side: str) -> Json:
    """A value that differs from the other's says which side it is, so that its key shows as changed."""
    if not secret:
        return secret

    def marked(shown: str, *path: str) -> str:
        return shown if dig(other, *path) in (None, dig(secret, *path)) else f"{shown} ({side})"

    # Under a mistyped key, such as `stringdata`, values are no less secret.
    result = dict(secret)
    for section in secret.keys() - {"apiVersion", "kind", "metadata", "type", "immutable"}:
        values = secret[section]
        result[section] = {k: marked(MASK, section, k) for k in values} if isinstance(values, dict) else MASK
    if annotations := dict(dig(secret, "metadata", "annotations") or {}):
        for key, text in annotations.items():
            if (shown := _masked_annotation(key, text, secret, other)) != text:
                annotations[key] = marked(shown, "metadata", "annotations", key)
        result["metadata"] = secret["metadata"] | {"annotations": annotations}
    return result


def _masked_annotation(key: str, text: str, *secrets: Json) -> str:
    """Tools keep copies of a Secret in its annotations, with values that it may no longer have."""
    with suppress(ValueError, TypeError):
        copy = json.loads(text)
        if held := {s: values for s in _SECRET_SECTIONS if (values := dig(copy, s))}:
            return json.dumps(
                {s: dict.fromkeys(v, MASK) if isinstance(v, dict) else MASK for s, v in held.items()}
            )
    return MASK if key in _SECRET_ANNOTATIONS else without_values_of(text, *secrets)


def yaml_lines(value: Any) -> list[_Line]:
    """Sorted and never folded. Unlike PyYAML's output, each line says where in the object it stands."""
    lines: list[_Line] = []
    _write(value, "", "", "", lines)
    return lines


def _write(value: Any, path: str, lead: str, indent: str, lines: list[_Line]) -> None:
    """`lead` begins the value's first line, and `indent` the others."""
    if value and isinstance(value, dict):
        for key in sorted(value):
            item, head, below = value[key], f"{lead}{_string(key)}:", f"{path}.{_string(key)}"
            if item and isinstance(item, dict | list):
                lines.append((below, head))
                inner = f"{indent}  " if isinstance(item, dict) else indent
                _write(item, below, inner, inner, lines)
            else:
                _write(item, below, f"{head} ", f"{indent}  ", lines)
            lead = indent
    elif value and isinstance(value, list):
        for item in value:
            _write(item, path, f"{lead}- ", f"{indent}  ", lines)
            lead = indent
    elif not isinstance(value, str):
        lines.append((path, lead + json.dumps(value)))
    elif _suits_a_block(value):
        lines.append((path, lead + ("|" if value.endswith("\n") else "|-")))
        lines += [(path, indent + line) for line in value.removesuffix("\n").split("\n")]
    else:
        lines.append((path, lead + _string(value)))


def _suits_a_block(text: str) -> bool:
    return (
        "\n" in text
        and text.lstrip("\n")[:1] not in " \t"
        and not text.endswith("\n\n")
        and text.replace("\n", "").replace("\t", "").isprintable()
    )


@lru_cache(maxsize=4096)
def _string(text: str) -> str:
    if not text.isprintable():
        return '"' + text.encode("unicode_escape").decode().replace('"', '\\"') + '"'
    is_plain = _PLAIN.fullmatch(text) and text.lower() not in _KEYWORDS
    return text if is_plain else json.dumps(text, ensure_ascii=False)


def _hunks(old: list[_Line], new: list[_Line]) -> list[str]:
    """With their paths, a schema's many like lines differ, which keeps the match quick and in place."""
    lines = []
    for group in LineMatcher(old, new).get_grouped_opcodes(_CONTEXT):
        (_, old_start, _, new_start, _), (_, _, old_end, _, new_end) = group[0], group[-1]
        _, at_old, _, at_new, new_to = next(step for step in group if step[0] != "equal")
        path = (new[at_new] if new_to > at_new else old[at_old])[0][1:] if old and new else ""
        lines.append(f"@@ -{_span(old_start, old_end)} +{_span(new_start, new_end)} @@ {path}".rstrip())
        for tag, old_from, old_to, new_from, new_to in group:
            lines += [(" " if tag == "equal" else "-") + text for _, text in old[old_from:old_to]]
            lines += [] if tag == "equal" else [f"+{text}" for _, text in new[new_from:new_to]]
    return lines


def _span(start: int, end: int) -> str:
    return f"{start + (end > start)},{end - start}"
