"""Tries each of an image's mirrors, and then its own registry."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from typing import TypeVar

from cvo.registry.connection_settings import RegistryAccess
from cvo.registry.errors import RegistryError, failed_everywhere
from cvo.registry.manifests import Image, Index
from cvo.registry.mirrors import rule_for
from cvo.registry.references import Reference
from cvo.registry.repository import Repository, connect

T = TypeVar("T")
_Connection = AbstractAsyncContextManager[Repository]


async def from_any_place(
    reference: Reference, access: RegistryAccess, read: Callable[[Repository], Awaitable[T]]
) -> T:
    """All of `read` is tried again at the next place, so a mirror that lacks a layer is passed over."""

    async def attempt(connection: _Connection) -> T:
        async with connection as repository:
            return await read(repository)

    return await _first_success(reference, access, attempt)


@asynccontextmanager
async def open_image(
    reference: Reference, access: RegistryAccess
) -> AsyncIterator[tuple[Repository, Image | Index]]:
    """The first place that has the manifest. It is for a caller whose own errors are not that place's."""
    async with AsyncExitStack() as kept:

        async def attempt(connection: _Connection) -> tuple[Repository, Image | Index]:
            async with AsyncExitStack() as trial:
                repository = await trial.enter_async_context(connection)
                manifest = await repository.manifest(reference.locator)
                kept.push_async_exit(trial.pop_all())
            return repository, manifest

        yield await _first_success(reference, access, attempt)


async def _first_success(
    reference: Reference, access: RegistryAccess, attempt: Callable[[_Connection], Awaitable[T]]
) -> T:
    rule = rule_for(access.conf.rules, reference.full_name)
    if not rule:
        return await attempt(connect(reference, access))
    failures: list[tuple[str, RegistryError]] = []
    for place in rule.places(reference):
        try:
            return await attempt(
                connect(rule.reference_at(place, reference), access, insecure=place.insecure)
            )
        except RegistryError as error:
            failures.append((rule.name_at(place, reference), error))
    name, first = failures[0]
    if len(failures) == 1 and name == reference.full_name:
        raise first
    raise failed_everywhere(failures)
