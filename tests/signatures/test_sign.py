"""`cvo release sign`, and signatures exchanged with skopeo."""

import hashlib
import subprocess

import pytest
import yaml
from click.testing import CliRunner

from cvo.cli.app import app
from cvo.cli.commands.release_sign import sign
from cvo.errors import UsageError
from cvo.signatures.claims import check_claim
from cvo.signatures.configmaps import signatures_in
from cvo.signatures.openpgp import signed_content
from cvo.signatures.packets import public_keyring
from tests.support.tools import tool

MANIFEST = b'{"schemaVersion": 2, "mediaType": "application/vnd.oci.image.manifest.v1+json"}'
DIGEST = f"sha256:{hashlib.sha256(MANIFEST).hexdigest()}"
IMAGE = f"registry.invalid/shop/release@{DIGEST}"
PLACE = DIGEST.replace(":", "=")


@pytest.mark.parametrize("algorithm", ["rsa2048", "ed25519"])
def test_skopeo_and_cvo_accept_each_other_s_signatures(gpg, tmp_path, algorithm):
    def skopeo(*args):
        result = subprocess.run([tool("skopeo"), *args], env=gpg.env, cwd=tmp_path, capture_output=True)
        assert result.returncode == 0, result.stderr

    key = gpg.key(algorithm, algorithm)
    (tmp_path / "manifest").write_bytes(MANIFEST)
    skopeo("standalone-sign", "--output=theirs", "manifest", IMAGE, key)
    check_claim(signed_content((tmp_path / "theirs").read_bytes(), gpg("--export", key)), DIGEST)
    (tmp_path / "key").write_bytes(gpg("--export-secret-keys", key))
    sign.callback(IMAGE, tmp_path / "key", tmp_path)
    skopeo("standalone-verify", "manifest", IMAGE, key, f"{PLACE}/signature-1")


def test_the_command_prints_a_config_map_that_verifies(signer, tmp_path):
    result = CliRunner().invoke(
        app, ["release", "sign", IMAGE, f"--key={signer.key_file}", f"--store={tmp_path}", "--configmap"]
    )
    assert result.exit_code == 0, result.output
    (found,) = signatures_in(yaml.safe_load(result.stdout), DIGEST)
    assert found.signature == (tmp_path / PLACE / "signature-1").read_bytes()
    check_claim(signed_content(found.signature, public_keyring(signer.public_key.encode())), DIGEST)


def test_a_config_map_needs_no_store_but_one_of_them_is_needed(signer, capsys):
    sign.callback(IMAGE, signer.key_file, None, configmap=True)
    assert len(list(signatures_in(yaml.safe_load(capsys.readouterr().out), DIGEST))) == 1
    with pytest.raises(UsageError, match="somewhere to go"):
        sign.callback(IMAGE, signer.key_file, None)


def test_signing_fills_the_first_gap_and_overwrites_nothing(signer, tmp_path):
    (tmp_path / PLACE).mkdir()
    taken = [tmp_path / PLACE / f"signature-{number}" for number in (1, 2, 4, 5, 6, 7, 8, 9)]
    for path in taken:
        path.write_text("theirs")
    sign.callback(IMAGE, signer.key_file, tmp_path)
    with pytest.raises(UsageError, match="already has 9 signatures"):
        sign.callback(IMAGE, signer.key_file, tmp_path)
    assert (tmp_path / PLACE / "signature-3").exists()
    assert {path.read_text() for path in taken} == {"theirs"}


def test_a_locked_key_needs_its_passphrase_from_a_file_or_the_terminal(gpg, tmp_path, monkeypatch):
    key, words = tmp_path / "key", tmp_path / "words"
    name = gpg.key("locked", passphrase="open up")
    key.write_bytes(gpg("--armor", "--export-secret-keys", name, passphrase="open up"))
    monkeypatch.setattr("sys.stdin.isatty", lambda: False)
    with pytest.raises(UsageError, match="needs a passphrase"):
        sign.callback(IMAGE, key, tmp_path)
    words.write_text("wrong")
    with pytest.raises(UsageError, match="the passphrase does not unlock it"):
        sign.callback(IMAGE, key, tmp_path, words)
    words.write_bytes(b"open up\r\n")
    sign.callback(IMAGE, key, tmp_path, words)
    monkeypatch.setattr("sys.stdin.isatty", lambda: True)
    monkeypatch.setattr("getpass.getpass", lambda _: "open up")
    sign.callback(IMAGE, key, tmp_path)
    assert len(list((tmp_path / PLACE).iterdir())) == 2


def test_a_key_that_cannot_sign_is_refused_and_nothing_is_written(gpg, signer, tmp_path):
    expired, certifier = gpg.key("old", life="1d"), gpg.key("certifier", usage="cert")
    for content, cause in [
        (b"junk", "not an OpenPGP key"),
        (b"", "no secret key"),
        (signer.public_key.encode(), "no secret key"),
        (gpg("--export-secret-keys", expired, certifier), "holds 2 keys"),
        (gpg("--export-secret-keys", expired), "expired on 2020-01-02"),
        (gpg("--export-secret-keys", certifier), "it cannot sign"),
    ]:
        (tmp_path / "key").write_bytes(content)
        with pytest.raises(UsageError, match=cause):
            sign.callback(IMAGE, tmp_path / "key", tmp_path / "store")
    assert not (tmp_path / "store").exists()
