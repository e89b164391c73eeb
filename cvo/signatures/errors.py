"""How one signature, or a whole verification, can fail."""

from collections.abc import Sequence

from cvo.text import one_line

_CAUSES_SHOWN = 12
_CAUSE_LENGTH = 500


class SignatureError(Exception):
    """A signature or a key is invalid."""


class PassphraseError(SignatureError):
    pass


class VerificationError(Exception):
    """Upstream's message, then a line for each cause. Causes come from stores, so their size is limited."""

    def __init__(self, message: str, causes: Sequence[str] = ()) -> None:
        lines = [one_line(cause)[:_CAUSE_LENGTH] for cause in dict.fromkeys(causes)]
        if hidden := lines[_CAUSES_SHOWN:]:
            lines[_CAUSES_SHOWN:] = [f"and {len(hidden)} more"]
        super().__init__("\n* ".join([message, *lines]))
