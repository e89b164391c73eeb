"""Which messages, made by gpg, count as signed by a keyring."""

import zlib
from contextlib import suppress

import pytest

from cvo.signatures.errors import SignatureError
from cvo.signatures.openpgp import signed_content
from cvo.signatures.packets import public_keyring


@pytest.fixture(scope="module")
def key(gpg):
    return gpg.key("plain")


@pytest.fixture(scope="module")
def keyring(gpg, key):
    return gpg("--export", key)


def refusal(signature, keyring):
    with pytest.raises(SignatureError) as caught:
        signed_content(signature, keyring)
    assert "\n" not in str(caught.value)
    return str(caught.value)


@pytest.mark.parametrize("method", ["none", "zip", "zlib", "bzip2"])
@pytest.mark.parametrize("size", [5, 300, 20_000])
def test_any_compression_and_framing_is_read(gpg, key, keyring, method, size):
    assert signed_content(gpg.sign(key, b"x" * size, f"--compress-algo={method}"), keyring) == b"x" * size


def test_any_key_of_a_keyring_will_do_armoured_or_not(gpg, key, signer):
    both = gpg("--export", key, other := gpg.key("second"))
    blocks = b"Our keys\n" + signer.public_key.encode() + gpg("--armor", "--export", other)
    for keyring in (both, blocks, blocks.replace(b"\n", b"\r\n")):
        assert signed_content(gpg.sign(other, b"x"), public_keyring(keyring)) == b"x"


def test_a_message_with_two_signers_satisfies_each(gpg, key, keyring):
    message = gpg.sign(key, b"x", "--local-user", other := gpg.key("cosigner"))
    assert signed_content(message, keyring) == signed_content(message, gpg("--export", other)) == b"x"


@pytest.mark.parametrize(
    ("flags", "day", "cause"),
    [
        (["--default-sig-expire=1d"], "20200102", "the signature expired on 2020-01-03"),
        ([], "21000101", "dated in the future"),
        (["--armor"], "20200102", "not a binary OpenPGP signed message"),
    ],
)
def test_a_signature_of_the_right_key_can_be_refused(gpg, key, keyring, flags, day, cause):
    assert cause in refusal(gpg.sign(key, b"x", *flags, day=day), keyring)


def test_a_wrong_key_is_named(gpg, key, signer):
    keyring = public_keyring(signer.public_key.encode())
    assert f"{key.lower()}, which is not in the keyring" in refusal(gpg.sign(key, b"x"), keyring)


def test_weak_keys_and_hashes_are_refused(gpg):
    weak = gpg.key("weak", "rsa1024")
    assert "too weak" in refusal(gpg.sign(weak, b"x"), gpg("--export", weak))
    assert "SHA1" in refusal(gpg.sign(weak, b"x", "--digest-algo=sha1"), gpg("--export", weak))


def test_content_that_is_not_what_was_signed_is_refused(gpg, key, keyring):
    good, unsigned = gpg.sign(key, b"hello", "-z0"), gpg("--store", "-z0", stdin=b"evil")
    assert "altered" in refusal(good.replace(b"hello", b"jello"), keyring)
    assert "detached" in refusal(gpg("--local-user", key, "--detach-sign", stdin=b"hello"), keyring)
    for message in (b"", b"<html>", unsigned, unsigned + good, good + unsigned, good + b"junk", good[:-1]):
        assert "not a binary OpenPGP signed message" in refusal(message, keyring)


def test_damage_to_any_byte_never_gives_other_content_or_a_crash(gpg, key, keyring):
    good = gpg.sign(key, b"hello", "-z0")
    for index, byte in enumerate(good):
        with suppress(SignatureError):
            assert signed_content(good[:index] + bytes([byte ^ 1]) + good[index + 1 :], keyring) == b"hello"


def test_a_message_is_not_unpacked_without_bound(gpg, key, keyring):
    bomb = gpg.sign(key, bytes(2**20))
    assert "unpacks to more than 64 KiB" in refusal(bomb, keyring)
    assert "not a binary" in refusal(b"\xa3\x02" + zlib.compress(bomb), keyring)


def test_a_key_that_has_expired_since_it_signed_is_refused(gpg):
    key = gpg.key("brief", life="10d")
    assert f"key {key.lower()} expired on 2020-01-11" in refusal(gpg.sign(key, b"x"), gpg("--export", key))


def test_a_key_that_was_retired_since_it_signed_is_refused_beside_an_older_copy(gpg):
    key = gpg.key("retired")
    message, before = gpg.sign(key, b"x"), gpg("--export", key)
    gpg.retire(key)
    after = gpg("--export", key)
    for keyring in (after, before + after, after + before):
        assert "is revoked" in refusal(message, keyring)


def test_a_subkey_counts_while_it_is_neither_expired_nor_revoked(gpg):
    key = gpg.key("parent", usage="cert")
    gpg("--quick-add-key", key, "ed25519", "sign", "10d", day="20200101")
    message, expired = gpg.sign(key, b"x"), gpg("--export", key)
    assert "expired on 2020-01-11" in refusal(message, expired)
    gpg("--quick-set-expire", key, "never", "*", day="20200105")
    extended = gpg("--export", key)
    assert signed_content(message, expired + extended) == b"x"
    forged = extended[:-1] + bytes([extended[-1] ^ 1])
    assert "expired on 2020-01-11" in refusal(message, expired + forged)
    assert signed_content(gpg.sign(key, b"y", day="20200201"), gpg("--export", key)) == b"y"
    gpg.retire(key, subkey=1)
    assert "is revoked" in refusal(message, expired + gpg("--export", key))
