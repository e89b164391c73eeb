"""Images that are named on the command line."""

import os
import time
from unittest.mock import AsyncMock

import pytest

from cvo.cli.commands import release_sign
from cvo.cli.options import payload_source
from cvo.errors import UsageError
from cvo.registry import cache, pulling
from cvo.registry.errors import RegistryError


@pytest.mark.parametrize(
    ("read", "text"),
    [
        (release_sign._digest, "bob:hunter2@r.invalid/a:1"),
        (payload_source.locate, "docker://bob:hunter2@r.invalid/a:1"),
    ],
)
def test_a_password_is_not_repeated(read, text):
    with pytest.raises(UsageError, match=r"r\.invalid/a:1") as caught:
        read(text)
    assert "hunter2" not in str(caught.value)


def test_signing_passes_on_the_registry_s_advice(monkeypatch):
    monkeypatch.setattr(pulling, "resolve", AsyncMock(side_effect=RegistryError("refused", "Log in.")))
    with pytest.raises(UsageError) as caught:
        release_sign._digest("r.invalid/a:1")
    assert caught.value.advice == "Log in."


def test_a_payload_stays_in_the_cache_while_its_process_lives(tmp_path, monkeypatch):
    store, digest = cache.Cache.open(tmp_path), "sha256:" + "a" * 64
    entry = store.keep(digest, store.scratch())
    monkeypatch.setattr(pulling, "pull", AsyncMock(return_value=pulling.Pulled(entry, digest)))
    monkeypatch.setattr(cache, "MAX_ENTRIES", 0)
    assert payload_source.locate("oci://r.invalid/a:1")[0] == entry
    os.utime(entry, (0, 0))
    store.trim(time.time())
    assert entry.is_dir()
