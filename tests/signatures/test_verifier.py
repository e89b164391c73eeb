"""The rule, the stores and their order."""

import asyncio
import json
import os

import pytest

from cvo.net.http import EgressConfig
from cvo.signatures import configmaps, stores
from cvo.signatures.claims import claim
from cvo.signatures.errors import VerificationError
from cvo.signatures.packets import public_keyring
from cvo.signatures.stores import add_to_store
from cvo.signatures.trust import Trust
from cvo.signatures.verifier import SearchError, Verifier
from cvo.times import now
from tests.support.signing import Signer, web_store

DIGEST, OTHER = "sha256:" + "a" * 64, "sha256:" + "b" * 64
IMAGE = f"registry.invalid/release@{DIGEST}"
CLAIM = claim(IMAGE, DIGEST, now()).decode()


def verifier(*urls, **signers):
    return Verifier(Trust({name: public_keyring(s.public_key.encode()) for name, s in signers.items()}, urls))


async def verify(verifier, config_maps=(), own=None, digest=DIGEST, **options):
    async def listed():
        for item in config_maps:
            if isinstance(item, Exception):
                raise item
            yield item

    spec = {} if own is None else {"signatureStores": [{"url": url} for url in own]}
    return await verifier.verify(digest, listed(), {"spec": spec}, EgressConfig({}), **options)


async def refusal(*args, **options):
    with pytest.raises(VerificationError) as caught:
        await verify(*args, **options)
    return str(caught.value)


def held(*signatures):
    return [configmaps.holding("held", DIGEST, signatures)]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (f'digest":"{DIGEST}', f'digest":"{OTHER}', f"it is for another digest, {OTHER}"),
        ('{"critical"', '{"more":1,"critical"', 'its content has the unknown field "more"'),
        ('"type"', '"more":1,"type"', 'critical has the unknown field "more"'),
        ('"image":{', '"image":{"more":1,', 'critical.image has the unknown field "more"'),
        ('"identity":{', '"identity":{"more":1,', 'critical.identity has the unknown field "more"'),
        ('"creator"', '"a\\n* b":1,"creator"', 'optional has the unknown field "a\\n* b"'),
        ('"type"', '"type":"other","type"', "repeats a field"),
        ("atomic", "cosign", "critical.type is not"),
        (IMAGE, "", "docker-reference is missing"),
        ('"timestamp":', '"timestamp":0.', "not an integer"),
        (CLAIM, CLAIM + "{}", "not JSON"),
        (CLAIM, "[" * 5000, "not JSON"),
        (CLAIM, "[]", "not a JSON object"),
    ],
    ids=lambda text: text[:12],
)
async def test_signed_content_is_read_strictly(signer, old, new, cause):
    assert cause in await refusal(verifier(a=signer), held(signer.message(CLAIM.replace(old, new).encode())))


async def test_the_reference_is_not_compared_and_the_optional_part_is_optional(signer):
    critical = json.loads(CLAIM.replace(IMAGE, "elsewhere.invalid/other:1"))["critical"]
    assert await verify(verifier(a=signer), held(signer.message(json.dumps({"critical": critical}).encode())))


async def test_nothing_verifies_without_a_keyring_or_a_digest(signer):
    assert (await refusal(Verifier(None))).startswith("verification is not possible\n")
    for digest in ("", "sha256:../../x"):
        assert "not accessed via digest" in await refusal(verifier(a=signer), digest=digest)


async def test_every_keyring_needs_a_signature_from_some_store(signer, tmp_path):
    second = Signer(tmp_path)
    both = verifier(tmp_path.as_uri(), a=signer, b=second)
    signer.sign(IMAGE, tmp_path)
    signer.sign(IMAGE, tmp_path)
    message, *causes = (await refusal(both)).split("\n* ")
    assert message == f"unable to verify {DIGEST} against keyrings: b"
    for number, cause in zip((1, 2), causes, strict=True):
        assert cause.startswith(f"{tmp_path.as_uri()} signature-{number}, for b: it is signed by the key")
    assert len(await verify(both, held(second.signature(IMAGE)))) == 2


async def test_config_maps_come_first_and_the_cluster_s_stores_replace_the_release_s(signer, tmp_path):
    signer.sign(IMAGE, tmp_path)
    with web_store(tmp_path) as store:
        url = store.url
        await verify(verifier(url, a=signer), held(b"junk", signer.signature(IMAGE)), own=[url])
        assert "no list" in await refusal(verifier(url, a=signer), [SearchError("no list")])
        assert "empty list" in await refusal(verifier(url, a=signer), own=[])
        assert "[0].url is not" in await refusal(verifier(url, a=signer), own=[tmp_path.as_uri()])
        assert store.asked == []
        assert "/own has no signature" in await refusal(verifier(url, a=signer), own=[f"{url}/own/"])
        assert store.asked == [f"/own/sha256={'a' * 64}/signature-1"]
        assert await verify(verifier(f"{url}/none", a=signer), own=[url])


async def test_a_store_is_read_past_errors_up_to_a_gap(signer, tmp_path):
    for _ in range(2):
        add_to_store(tmp_path, DIGEST, b"junk")
    signer.sign(IMAGE, tmp_path)
    with web_store(tmp_path, {"signature-1": 500}) as store:
        assert await verify(verifier(store.url, a=signer))
    with web_store(tmp_path, {"signature-2": 404}) as store:
        assert "signature-1, for a: it is not a binary" in await refusal(verifier(store.url, a=signer))


async def test_a_store_s_password_and_query_are_not_shown(signer, tmp_path):
    with web_store(tmp_path) as store:
        text = await refusal(verifier(store.url.replace("//", "//me:hush@") + "/a?hush", a=signer))
    assert f"{store.url}/a has no signature" in text and "hush" not in text
    assert store.asked[0].endswith("/signature-1?hush")


async def test_a_store_that_always_fails_is_asked_nine_times_and_named_once(signer, tmp_path):
    with web_store(tmp_path, {f"signature-{number}": 503 for number in range(20)}) as store:
        assert (await refusal(verifier(store.url, a=signer))).count("HTTP status: 503") == 1
        assert len(store.asked) == 9


async def test_huge_signatures_and_pipes_are_refused(signer, tmp_path):
    path = add_to_store(tmp_path, DIGEST, bytes(2**20))
    with web_store(tmp_path) as store:
        assert "larger than 64 KiB" in await refusal(verifier(store.url, a=signer))
    os.mkfifo(path.with_name("signature-2"))
    text = await refusal(verifier(tmp_path.as_uri(), a=signer))
    assert "larger than 64 KiB" in text and "signature-2 is not a regular file" in text


async def test_a_hanging_store_is_given_up_and_delays_no_other(signer, tmp_path, monkeypatch):
    with web_store(tmp_path, {"signature-1": None}) as store:
        assert "did not end within 0.1 s" in await refusal(verifier(store.url, a=signer), seconds=0.1)
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(verify(verifier(store.url, a=signer)), 0.05)
        signer.sign(IMAGE, tmp_path)
        await asyncio.wait_for(verify(verifier(store.url, tmp_path.as_uri(), a=signer)), 10)
        monkeypatch.setattr(stores, "_REQUEST_SECONDS", 0.1)
        assert "did not answer in time" in await refusal(verifier(store.url, a=signer))


async def test_a_flood_of_signatures_gives_a_short_message(signer):
    assert (await refusal(verifier(a=signer), held(*[b"junk"] * 50))).endswith("\n* and 39 more")


async def test_a_success_outlives_its_store_and_holds_for_its_digest_only(signer, tmp_path):
    cached, path = verifier(tmp_path.as_uri(), a=signer), signer.sign(IMAGE, tmp_path)
    signatures = await verify(cached)
    path.unlink()
    assert await verify(cached) == signatures
    assert "has no signature" in await refusal(cached, digest=OTHER)


@pytest.mark.parametrize(("size", "kept"), [(10, 64), (60_000, 6)])
def test_the_managed_config_map_drops_its_oldest_digests_when_full(size, kept):
    live, digests = None, [f"sha256:{number:064x}" for number in range(70, 0, -1)]
    for digest in digests:
        live = configmaps.managed_with(live, digest, [bytes(size)])
        live["binaryData"] = dict(sorted(live["binaryData"].items()))
    assert set(live["binaryData"]) == {f"{digest.replace(':', '-')}-0" for digest in digests[-kept:]}
