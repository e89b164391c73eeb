"""A proxy in front of the real API server, which holds back its answer to cvo at chosen moments."""

import asyncio
import json
from collections import deque
from contextlib import suppress

import aiohttp
from aiohttp import web

from tests.model.story import Moment
from tests.support.chaos import ChaosProxy


class PausingProxy(ChaosProxy):
    def __init__(self, cluster, folder):
        super().__init__(cluster, folder, seed=0, rate=0)
        self.is_cut_off = False
        self.paused = deque()
        """Each is a moment, and the function that lets the answer go."""
        self._moments, self._writes = set(), 0

    def pause_at(self, moments):
        """Once each."""
        self._moments, self._writes = set(moments), 0

    async def _handle(self, request):
        if not self.is_cut_off:
            with suppress(aiohttp.ClientError):
                return await super()._handle(request)
        if request.transport:
            request.transport.abort()
        return web.Response()

    async def _relay(self, request, body):
        response = await super()._relay(request, body)
        if (
            request.method != "GET"
            and response.status < 300
            and b"dryRun" not in request.raw_path.encode() + body
        ):
            self._writes += 1
            if request.method == "DELETE":
                named = Moment("deleted", request.path.rpartition("/")[2])
            else:
                named = Moment("written", json.loads(response.body)["metadata"].get("name"))
            for moment in self._moments & {named, Moment("write", self._writes)}:
                self._moments.discard(moment)
                await self._pause(moment)
        return response

    async def _pause(self, moment):
        resumed = asyncio.Event()
        self.paused.append((moment, lambda: self._loop.call_soon_threadsafe(resumed.set)))
        await resumed.wait()
