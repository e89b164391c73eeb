"""Spares a command the part of its start-up that it has no use for."""

import importlib
import os


def import_http() -> None:
    """On import, aiohttp parses every authority that the system trusts. cvo gives each request its own."""
    before = os.environ.get("SSL_CERT_FILE")
    os.environ["SSL_CERT_FILE"] = os.devnull
    try:
        importlib.import_module("aiohttp")
    finally:
        del os.environ["SSL_CERT_FILE"]
        os.environ.update({} if before is None else {"SSL_CERT_FILE": before})
