"""Finds the word that a mistyped one was meant to be."""

import re
from collections.abc import Iterable
from difflib import SequenceMatcher


def meant(word: str, known: Iterable[str], slips: int = 2) -> str | None:
    """The nearest of `known` within that many slips. Case and punctuation cost nothing."""
    bare = _bare(word)
    allowed = slips if len(bare) > 5 else 1
    candidates = ((_bare(other), other) for other in known)
    near = [
        (_slips(bare, text), other) for text, other in candidates if abs(len(text) - len(bare)) <= allowed
    ]
    return min((pair for pair in near if pair[0] <= allowed), default=(0, None))[1]


def _bare(word: str) -> str:
    return re.sub(r"[-_./ ]", "", word.lower())


def _slips(one: str, other: str) -> int:
    matched = sum(block.size for block in SequenceMatcher(None, one, other).get_matching_blocks())
    return max(len(one), len(other)) - matched
