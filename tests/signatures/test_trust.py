"""The keyring ConfigMap."""

import base64
import subprocess
import sys
import tarfile

import pysequoia
import pytest

from cvo.errors import UsageError
from cvo.signatures.packets import public_keyring
from cvo.signatures.trust import read_trust
from tests.support.manifests import config_map, payload_of, write_release
from tests.support.signing import keyring_config_map

URL = "https://store.invalid/signatures"


def trust_of(folder, *manifests):
    return read_trust(payload_of(write_release(folder / "release", "1.0.0", {"10_keys": list(manifests)})))


def test_a_release_without_the_annotation_trusts_nobody(tmp_path, signer):
    assert trust_of(tmp_path, config_map("keys", data=signer.config_map(URL)["data"])) is None


def test_the_first_config_map_counts_and_strange_keys_only_warn(tmp_path, signer):
    binary = public_keyring(signer.public_key.encode())
    first = keyring_config_map(
        {"store-a": f"{URL}\n", "note": ""},
        binaryData={"verifier-public-key-a": base64.b64encode(binary).decode()},
    )
    second = signer.config_map("file:///other")
    second["metadata"]["name"] = "second"
    trust = trust_of(tmp_path, first, second)
    assert (trust.keyrings, trust.stores) == ({"verifier-public-key-a": binary}, (URL,))
    assert 'ignoring "note"' in trust.warnings[0]


@pytest.mark.parametrize(
    ("key", "value", "cause"),
    [
        ("store-test", lambda _: None, "it has no store"),
        ("store-test", lambda _: "ftp://store.invalid", "store-test is not an http"),
        ("store-test", lambda _: "file://relative/path", "store-test is not an http"),
        ("store-test", lambda _: "http://[", "store-test is not an http"),
        ("store-test", lambda _: 7, "not a string"),
        ("verifier-public-key-test", lambda _: None, "it has no keyring"),
        ("verifier-public-key-more", lambda _: "", "not an OpenPGP public keyring"),
        ("verifier-public-key-more", lambda s: s.public_key[:400] + s.public_key[500:], "not an OpenPGP"),
        ("verifier-public-key-more", lambda s: s.key_file.read_text(), "it holds a secret key"),
    ],
)
def test_an_unusable_config_map_is_refused_with_its_place(tmp_path, signer, key, value, cause):
    data = signer.config_map(URL)["data"] | {key: value(signer)}
    with pytest.raises(UsageError, match=f"10_keys.*{cause}"):
        trust_of(tmp_path, keyring_config_map({k: v for k, v in data.items() if v is not None}))


def test_reading_the_trust_does_not_load_the_library(tmp_path, signer):
    write_release(tmp_path / "release", "1.0.0", {"10_keys": signer.config_map(URL)})
    program = (
        "import pathlib, sys; from cvo.operator import verify_and_pull\n"
        "from cvo.payload import selected_payload as c, release\n"
        "own = c.select(release.load_release(pathlib.Path(sys.argv[1])), c.Selection())\n"
        "verify_and_pull.Retriever(None, own, allow_unsigned=False); assert 'pysequoia' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program, tmp_path / "release"], check=True)


def test_red_hat_s_keyring_is_usable(reference, tmp_path):
    with tarfile.open(reference / "releases/4.22.0.tar.xz") as archive:
        texts = (archive.extractfile(entry).read() for entry in archive if entry.isfile())
        (tmp_path / "keys.yaml").write_bytes(next(t for t in texts if b"verifier-public-key-redhat" in t))
    trust = read_trust(payload_of(tmp_path))
    certs = pysequoia.Cert.split_bytes(trust.keyrings["verifier-public-key-redhat"])
    assert [(cert.expiration, len(cert.user_ids)) for cert in certs] == [(None, 1), (None, 1)]
    assert len(trust.stores) == 2
