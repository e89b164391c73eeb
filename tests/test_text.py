"""What may be shown of a URL."""

import pytest

from cvo.text import public_url


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("https://me:hush@host.invalid/a?token=hush", "https://host.invalid/a"),
        ("https://me:hu/sh@host.invalid/a", "https://host.invalid/a"),
        ("me:hush@host.invalid/a", "host.invalid/a"),
        ("me:hu/sh@host.invalid:8443/a", "host.invalid:8443/a"),
        ("https:/me:hush@host.invalid/a", "host.invalid/a"),
    ],
)
def test_a_login_is_not_shown_even_in_a_mistyped_url(url, shown):
    assert public_url(url) == shown


@pytest.mark.parametrize(
    "text", ["https://host.invalid/a@b", "https://[::1]:8443/a@b", "host.invalid:5000/a@sha256:0", "a@1/b"]
)
def test_an_at_sign_in_a_path_is_no_login(text):
    assert public_url(text) == text
