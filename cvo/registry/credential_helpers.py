"""Runs a docker-credential-NAME program."""

import asyncio
import re
from contextlib import suppress
from subprocess import PIPE

from cvo.redact import Redactor
from cvo.registry.auth_files import lower_keys
from cvo.registry.errors import RegistryError
from cvo.registry.manifests import read_object

_SECONDS = 120
"""Long enough to unlock a keychain."""
_NOT_FOUND = "credentials not found in native keychain"


async def ask_helper(helper: str, server: str) -> tuple[str, str] | None:
    """A user and a secret, or None if it has none. Its stderr is ours, since it may ask for something."""
    program = f"docker-credential-{helper}"
    if not re.fullmatch(r"[\w.-]+", helper):
        raise RegistryError(f'"{helper}" is not the name of a credential helper')
    try:
        process = await asyncio.create_subprocess_exec(program, "get", stdin=PIPE, stdout=PIPE)
    except FileNotFoundError:
        raise RegistryError(f"{program} is not on PATH") from None
    except OSError as error:
        raise RegistryError(f"cannot run {program}: {error.strerror}") from None
    try:
        async with asyncio.timeout(_SECONDS):
            output, _ = await process.communicate(server.encode())
    except TimeoutError:
        raise RegistryError(f"{program} did not answer in time") from None
    finally:
        if process.returncode is None:
            with suppress(ProcessLookupError):
                process.kill()
    text = output.decode(errors="replace").strip()
    if not process.returncode:
        return _read_answer(text, program)
    if text == _NOT_FOUND:
        return None
    # It may have begun its answer before it failed.
    message = Redactor().text(re.split(r'(?i)"secret"', text)[0])[:300]
    raise RegistryError(f"{program} failed: {message or f'exit code {process.returncode}'}")


def _read_answer(text: str, program: str) -> tuple[str, str] | None:
    try:
        fields = lower_keys(read_object(text.encode(), "its answer"))
    except RegistryError:
        raise RegistryError(f"{program} did not answer with a Username and a Secret") from None
    return (str(fields.get("username") or ""), str(fields["secret"])) if fields.get("secret") else None
