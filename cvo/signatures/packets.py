"""OpenPGP's framing (RFC 9580, sections 4.2 and 6), with no cryptography.

The library unpacks a message of any size, so it is given only what has been unpacked and counted here.
"""

import base64
import bz2
import io
import re
import zlib
from collections.abc import Iterator

from cvo.signatures.errors import SignatureError

MAX_SIGNATURE_BYTES = 64 * 1024
"""As stored, and as unpacked."""

_SIGNATURE, _ONE_PASS, _SECRET_KEY, _PUBLIC_KEY, _SECRET_SUBKEY, _COMPRESSED, _LITERAL = 2, 4, 5, 6, 7, 8, 11
_MAX_PACKETS = 17
_ARMOUR = re.compile(
    rb"-----BEGIN PGP (?:PUBLIC|PRIVATE) KEY BLOCK-----(.*?)-----END PGP \w+ KEY BLOCK-----", re.DOTALL
)
_NOT_A_MESSAGE = "it is not a binary OpenPGP signed message"


def plain_message(data: bytes) -> bytes:
    """The same signed message, uncompressed."""
    if len(data) > MAX_SIGNATURE_BYTES:
        raise SignatureError(f"it is larger than {MAX_SIGNATURE_BYTES // 1024} KiB")
    try:
        packets = list(_packets(data))
        for index, (tag, body) in enumerate(packets):
            if tag == _COMPRESSED:
                packets[index : index + 1] = _packets(_unpack(body))
                break  # A second or nested one stays packed, and is refused below.
    except (ValueError, OSError, zlib.error):
        raise SignatureError(_NOT_A_MESSAGE) from None
    tags = [tag for tag, _ in packets]
    if set(tags) == {_SIGNATURE}:
        raise SignatureError("it is a detached signature, with no content")
    if set(tags) - {_ONE_PASS} != {_SIGNATURE, _LITERAL} or tags.count(_LITERAL) > 1:
        raise SignatureError(_NOT_A_MESSAGE)
    if len(tags) > _MAX_PACKETS:
        raise SignatureError(f"it has more than {_MAX_PACKETS} packets")
    return b"".join(bytes([0xC0 | tag, 0xFF]) + len(body).to_bytes(4) + body for tag, body in packets)


def public_keyring(data: bytes) -> bytes:
    """The binary form of a keyring, which may be several armoured blocks."""
    try:
        if data[:1] < b"\x80" or data.startswith(b"\xef\xbb\xbf"):
            data = b"".join(map(_dearmour, _ARMOUR.findall(data)))
        tags = [tag for tag, _ in _packets(data)]
    except ValueError:
        tags = []
    if {_SECRET_KEY, _SECRET_SUBKEY}.intersection(tags):
        raise SignatureError("it holds a secret key, which everyone who has the keyring can read")
    if tags[:1] != [_PUBLIC_KEY] or _SIGNATURE not in tags:
        raise SignatureError("it is not an OpenPGP public keyring")
    return data


def _dearmour(block: bytes) -> bytes:
    lines = (line.strip() for line in block.splitlines())
    text = b"".join(line for line in lines if b":" not in line and not re.fullmatch(rb"=[\w+/]{4}", line))
    return base64.b64decode(text, validate=True)


def _unpack(body: bytes) -> bytes:
    method, packed = body[:1], body[1:]
    if method == b"\0":
        return packed
    if method not in (b"\1", b"\2", b"\3"):
        raise ValueError("unknown compression")
    unpacker = (
        bz2.BZ2Decompressor() if method == b"\3" else zlib.decompressobj(-15 if method == b"\1" else 15)
    )
    content = unpacker.decompress(packed, MAX_SIGNATURE_BYTES + 1)
    if len(content) > MAX_SIGNATURE_BYTES:
        raise SignatureError(f"it unpacks to more than {MAX_SIGNATURE_BYTES // 1024} KiB")
    if not unpacker.eof or unpacker.unused_data:
        raise ValueError("the compressed stream does not end with its packet")
    return content


def _packets(data: bytes) -> Iterator[tuple[int, bytes]]:
    """Tags and bodies. Raises ValueError."""
    stream = io.BytesIO(data)

    def take(count: int) -> bytes:
        if count > len(data) - stream.tell():
            raise ValueError("truncated")
        return stream.read(count)

    while stream.tell() < len(data):
        header = take(1)[0]
        if header < 0x80:
            raise ValueError("not a packet")
        if header < 0xC0:  # The legacy format, whose last length type means "to the end".
            width = header & 3
            yield (header >> 2) & 15, stream.read() if width == 3 else take(int.from_bytes(take(1 << width)))
            continue
        parts = []
        while 224 <= (length := take(1)[0]) < 255:
            parts.append(take(1 << (length & 31)))
        if length == 255:
            length = int.from_bytes(take(4))
        elif length >= 192:
            length = ((length - 192) << 8) + take(1)[0] + 192
        yield header & 63, b"".join([*parts, take(length)])
