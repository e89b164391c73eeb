"""What the English words in a condition's type, a reason or a phase say of an object's health."""

import re
from enum import Enum, auto

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_NEGATIONS = frozenset({"not", "no", "non", "without"})


class Meaning(Enum):
    GOOD = auto()
    BUSY = auto()
    BAD = auto()


_WORDS = {
    Meaning.GOOD: """
        accepted active admitted adopted advertised applied attached available bound complete completed
        compliant configured connected created deployed discoverable done enforced established finished
        green healthy initialized installed issued ok online operational passed programmed promoted
        provisioned reachable ready reconciled registered released resolved running scheduled serving stable
        succeeded success successful successfully sync synced synchronized up updated valid validated
    """,
    Meaning.BUSY: """
        applying binding bootstrapping building configuring connecting creating deleting deploying
        disconnected downloading finalising finalizing importing incomplete initialising initializing
        inprogress installing issuing migrating new offline pending preparing processing progress
        progressing promoting provisioning queued rebalancing reconciling recovering replacing resizing
        restarting restoring retrying rolling scaling scheduling setting starting stopping submitted syncing
        terminating updating upgrading waiting yellow
    """,
    Meaning.BAD: """
        aborted blocked broken canceled cancelled conflict conflicted crash crashed degraded denied err
        error errored errors exceeded fail failed failing failure failures fatal faulted forbidden invalid
        lost misconfigured red refused rejected stalled timeout unhealthy unrecoverable warning
    """,
}
_MEANINGS = {word: meaning for meaning, words in _WORDS.items() for word in words.split()}
_MEANINGS = {
    prefix + word: Meaning.BUSY for word in _WORDS[Meaning.GOOD].split() for prefix in ("un", "non", "not")
} | _MEANINGS


def words_of(text: str) -> list[str]:
    """Of CamelCase, snake_case, or a sentence."""
    return [word.lower() for word in _WORD.findall(text)]


def meaning_of(text: str) -> Meaning | None:
    """The worst of its words: `UpdateFailed` is bad, `NotReady` is busy, and `NoErrors` is good."""
    found = set(_meanings(words_of(text)))
    return next((each for each in (Meaning.BAD, Meaning.BUSY, Meaning.GOOD) if each in found), None)


def meaning_if_true(condition_type: str) -> Meaning | None:
    """Its last word decides, so `ScalingActive` is good, and `ReadyToDelete` says nothing."""
    words = words_of(condition_type.rpartition("/")[2])
    meanings = _meanings(words)
    if meanings[-1:] == [None] and words[0] in ("failed", "resolved", "rolling", "scaling"):
        return None if words[-1].endswith("ed") else meanings[0]  # FailedCreate, but not ScalingLimited
    if words[:1] in (["scaling"], ["rolling"]) and words[-1] == "up":
        return Meaning.BUSY
    return meanings[-1] if meanings else None


def _meanings(words: list[str]) -> list[Meaning | None]:
    result: list[Meaning | None] = []
    negated = False
    for word, following in zip(words, [*words[1:], ""], strict=False):
        meaning = _MEANINGS.get(word)
        if meaning and negated:
            meaning, negated = Meaning.BUSY if meaning is Meaning.GOOD else Meaning.GOOD, False
        negated |= word in _NEGATIONS or (word, following) == ("out", "of")
        result.append(meaning)
    return result
