"""A proxy in front of the real API server, which notes cvo's writes and holds back chosen answers."""

import asyncio
import json
import re
import time
from collections import deque
from contextlib import suppress

import aiohttp
from aiohttp import web

from tests.model.evidence import Write
from tests.model.story import Moment
from tests.support.chaos import ChaosProxy

_PATH = re.compile(r"/(?:api|apis/[^/]+)/[^/]+(?:/namespaces/([^/]+))?/([^/]+)(?:/([^/]+))?(?:/([^/]+))?")


class PausingProxy(ChaosProxy):
    def __init__(self, cluster, folder):
        super().__init__(cluster, folder, seed=0, rate=0)
        self.is_cut_off = False
        self.paused = deque()
        """Each is a moment, and the function that lets the answer go."""
        self._moments, self.writes = set(), []

    def pause_at(self, moments):
        """Once each. It also starts a new list of writes."""
        self._moments, self.writes = set(moments), []

    async def _handle(self, request):
        if not self.is_cut_off:
            with suppress(aiohttp.ClientError):
                return await super()._handle(request)
        if request.transport:
            request.transport.abort()
        return web.Response()

    async def _relay(self, request, body):
        sent = time.monotonic()
        response = await super()._relay(request, body)
        if (
            request.method != "GET"
            and response.status < 300
            and b"dryRun" not in request.raw_path.encode() + body
        ):
            ns, plural, name, subresource = _PATH.fullmatch(request.path).groups("")
            name = name or json.loads(response.body)["metadata"].get("name", "")
            self.writes.append(Write(request.method, plural, ns, name, subresource, sent, time.monotonic()))
            named = Moment("deleted" if request.method == "DELETE" else "written", name)
            for moment in self._moments & {named, Moment("write", len(self.writes))}:
                self._moments.discard(moment)
                await self._pause(moment)
        return response

    async def _pause(self, moment):
        resumed = asyncio.Event()
        self.paused.append((moment, lambda: self._loop.call_soon_threadsafe(resumed.set)))
        await resumed.wait()
