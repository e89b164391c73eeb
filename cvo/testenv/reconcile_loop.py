"""Connects an informer to a work queue, with the error handling that the simulators share."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from cvo.kube.by_name import Key, key_of
from cvo.kube.errors import KubeError
from cvo.kube.informer import Informer
from cvo.kube.retry import retry_transient
from cvo.kube.workqueue import WorkQueue

_log = logging.getLogger(__name__)


def reconcile_changes(
    group: asyncio.TaskGroup, informer: Informer, reconcile: Callable[[Key], Awaitable[float | None]]
) -> WorkQueue[Key]:
    async def reconcile_or_log(key: Key) -> float | None:
        try:
            return await retry_transient(lambda: reconcile(key))
        except KubeError as error:
            _log.warning("%s: %s", "/".join(key), error)
        except Exception:  # One odd object must not take the cluster down.
            _log.exception("%s", "/".join(key))
        return None

    queue = WorkQueue(group, reconcile_or_log)
    informer.listen(lambda obj: queue.add(key_of(obj)) if obj else None)
    return queue
