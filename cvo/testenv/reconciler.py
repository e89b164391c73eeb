"""The loop that the simulators share: act on each object that changed, one call at a time for each."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from cvo.kube.errors import KubeError
from cvo.kube.informer import Key, key_of
from cvo.kube.retry import retry_transient
from cvo.objects import Json

_log = logging.getLogger(__name__)


class Reconciler:
    def __init__(self, group: asyncio.TaskGroup, reconcile: Callable[[Key], Awaitable[None]]) -> None:
        self._group, self._reconcile = group, reconcile
        self._busy: set[Key] = set()
        self._stale: set[Key] = set()

    def changed(self, obj: Json | None) -> None:
        """A listener for a Watch."""
        if obj:
            self.poke(key_of(obj))

    def poke(self, key: Key) -> None:
        self._stale.add(key)
        if key not in self._busy:
            self._busy.add(key)
            drain = self._drain(key)
            try:
                self._group.create_task(drain)
            except RuntimeError:  # The cluster is shutting down.
                drain.close()

    async def _drain(self, key: Key) -> None:
        while key in self._stale:
            self._stale.remove(key)
            try:
                await retry_transient(lambda: self._reconcile(key))
            except KubeError as error:
                _log.warning("%s: %s", "/".join(key), error)
            except Exception:  # One odd object must not take the cluster down.
                _log.exception("%s", "/".join(key))
        self._busy.remove(key)
