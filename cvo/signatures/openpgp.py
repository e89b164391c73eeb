"""Signs and checks OpenPGP messages with Sequoia. Importing this module loads it.

Sequoia checks a key as of the time that the signature claims. Whoever holds an expired or retired key can
claim any time, so a key must be valid now as well.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

import pysequoia
from pysequoia import Cert, Tsk
from pysequoia.packet import HashAlgorithm, Packet, PacketPile, SignatureType, Tag

from cvo.signatures.errors import PassphraseError, SignatureError
from cvo.signatures.packets import plain_message, public_keyring

_WEAK_HASHES = (HashAlgorithm.MD5, HashAlgorithm.SHA1, HashAlgorithm.RipeMD)


def signed_content(signature: bytes, keyring: bytes) -> bytes:
    """What a key of the keyring has signed. Raises SignatureError."""
    message = plain_message(signature)
    with _translate_errors("the keyring cannot be read"):
        certs = _certs(keyring)
    with _translate_errors("it is malformed"):
        try:
            result = pysequoia.verify(message, lambda _: list(certs.values()))
        except RuntimeError:
            raise SignatureError(_why_invalid(message, list(certs.values()))) from None
        problems = [_key_problem(certs[valid.certificate], valid.signing_key) for valid in result.valid_sigs]
        if result.bytes is None or None not in problems:
            raise SignatureError(next(filter(None, problems), "it is not signed"))
        return result.bytes


class SecretKey:
    def __init__(self, data: bytes) -> None:
        with _translate_errors("it is not an OpenPGP key"):
            keys = Tsk.split_bytes(data)
            tags = [packet.tag for key in keys for packet in PacketPile.from_bytes(bytes(key))]
        if len(keys) > 1:
            raise SignatureError(f"it holds {len(keys)} keys, not one")
        if Tag.SecretKey not in tags and Tag.SecretSubkey not in tags:
            raise SignatureError("it holds no secret key")
        self._key = keys[0]
        self._cert = self._key.extract_certificate()
        self.fingerprint = self._cert.fingerprint

    @property
    def is_locked(self) -> bool:
        try:
            self._key.signer()
        except RuntimeError as error:
            return "encrypted" in _first_line(error).lower()
        return False

    def sign(self, content: bytes, passphrase: str | None = None) -> bytes:
        """Only a signature that verifies is returned."""
        with _translate_errors("it cannot sign"):
            if problem := _key_problem(self._cert, self.fingerprint):
                raise SignatureError(problem)
            locked = self.is_locked
        try:
            with _translate_errors("it cannot sign"):
                signer = self._key.signer(passphrase if locked else None)
        except SignatureError:
            if locked:  # The library's message reads as if the key were damaged.
                raise PassphraseError("the passphrase does not unlock it") from None
            raise
        with _translate_errors("it cannot sign"):
            signature = pysequoia.sign(signer, content, armor=False)
        signed_content(signature, public_keyring(bytes(self._cert)))
        return signature


@contextmanager
def _translate_errors(failure: str) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        # A panic in Rust arrives as a BaseException, of a class that cannot be imported.
        if isinstance(error, RuntimeError | ValueError) or type(error).__name__ == "PanicException":
            raise SignatureError(f"{failure}: {_first_line(error)}") from None
        raise


def _first_line(error: BaseException) -> str:
    """The rest may be a backtrace."""
    return str(error).partition("\n")[0]


def _certs(keyring: bytes) -> dict[str, Cert]:
    """Copies of a key are merged, so that an old one cannot hide a revocation."""
    certs: dict[str, Cert] = {}
    for cert in Cert.split_bytes(keyring):
        known = certs.get(cert.fingerprint)
        certs[cert.fingerprint] = known.merge(cert) if known else cert
    return certs


def _key_problem(cert: Cert, signing_key: str) -> str | None:
    """The signing key is the primary one, or a subkey."""
    if cert.is_revoked:
        return f"the key {cert.fingerprint} is revoked"
    if (end := cert.expiration) and end <= datetime.now(UTC):
        return f"the key {cert.fingerprint} expired on {_day(end)}"
    if signing_key == cert.fingerprint:
        return None
    created, bindings, current = None, [], None
    for packet in PacketPile.from_bytes(bytes(cert)):
        if packet.tag != Tag.Signature:
            current = packet.fingerprint
            created = packet.key_created if current == signing_key else created
        elif current == signing_key and packet.signature_type == SignatureType.SubkeyRevocation:
            return f"the subkey {signing_key} is revoked"
        elif current == signing_key and packet.signature_type == SignatureType.SubkeyBinding:
            bindings.append(packet)
    if not created or not bindings:
        return f"the subkey {signing_key} is not bound to its key"
    # Sequoia writes the newest valid binding first, and forged ones last.
    if (validity := bindings[0].key_validity_period) and created + validity <= datetime.now(UTC):
        return f"the subkey {signing_key} expired on {_day(created + validity)}"
    return None


def _why_invalid(message: bytes, certs: list[Cert]) -> str:
    """Sequoia gives no reason. This reads unverified fields, so it is used only for error messages."""
    keys = [(key, cert) for cert in certs for key in PacketPile.from_bytes(bytes(cert)) if key.fingerprint]
    issuers = []
    for packet in PacketPile.from_bytes(message):
        if packet.tag == Tag.Signature:
            issuers.append(packet.issuer_fingerprint or packet.issuer_key_id or "unknown")
            for key, cert in keys:
                if issuers[-1] in (key.fingerprint, key.key_id):
                    return _signature_problem(packet, cert, str(key.fingerprint))
    return f"it is signed by the key {', '.join(issuers)}, which is not in the keyring"


def _signature_problem(signature: Packet, cert: Cert, signing_key: str) -> str:
    now = datetime.now(UTC)
    if (end := signature.signature_expiration_time) and end <= now:
        return f"the signature expired on {_day(end)}"
    if (start := signature.signature_created) and start > now:
        return f"the signature is dated in the future, {_day(start)}"
    if signature.hash_algorithm in _WEAK_HASHES:
        return f"it uses {str(signature.hash_algorithm).rpartition('.')[2]}, which is too weak"
    try:
        with _translate_errors(f"the key {cert.fingerprint} is too weak, or has no valid self-signature"):
            problem = _key_problem(cert, signing_key)
    except SignatureError as error:
        return str(error)
    return problem or f"it was altered after signing, or the key {signing_key} is too weak or may not sign"


def _day(time: datetime) -> str:
    return f"{time:%Y-%m-%d %H:%M} UTC"
