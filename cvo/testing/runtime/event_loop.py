"""Runs a session on an event loop in a thread of its own, so that tests can be plain functions."""

import asyncio
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager
from typing import Any, Generic, TypeVar

from cvo.errors import CvoError
from cvo.kube.errors import KubeError, first_cause

S = TypeVar("S")
T = TypeVar("T")


class LoopThread(Generic[S]):
    def __init__(self, enter: Callable[[], AbstractAsyncContextManager[S]]) -> None:
        self._opened: Future[S] = Future()
        self._failure: BaseException | None = None
        self._loop = asyncio.new_event_loop()
        self._main = self._loop.create_task(self._serve(enter))
        self._thread = threading.Thread(target=self._run, name="cvo", daemon=True)
        self._thread.start()

    @property
    def value(self) -> S:
        return self._opened.result()

    def call(self, work: Coroutine[Any, Any, T]) -> T:
        if self._main.done():
            work.close()
            raise CvoError(f"the test's cluster is closed: {self._failure or 'the test is over'}")
        future = asyncio.run_coroutine_threadsafe(work, self._loop)
        try:
            return future.result()
        except KubeError as error:
            raise first_cause(error) from None
        finally:
            future.cancel()
            if self._failure:  # It cancelled the work, and is the cause.
                raise self._failure

    def close(self) -> None:
        if self._thread.is_alive():
            self._loop.call_soon_threadsafe(self._main.cancel)
            self._thread.join()
            if isinstance(self._failure, CvoError) and not self._opened.exception():
                raise self._failure

    async def _serve(self, enter: Callable[[], AbstractAsyncContextManager[S]]) -> None:
        async with enter() as value:
            self._opened.set_result(value)
            await asyncio.Event().wait()

    def _run(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop):  # On leaving, it cancels what is left.
            try:
                self._loop.run_until_complete(self._main)
            except asyncio.CancelledError:
                pass
            except Exception as error:
                self._failure = first_cause(error)
                if not self._opened.done():
                    self._opened.set_exception(self._failure)
