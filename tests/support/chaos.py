"""A proxy on loopback, in front of a real API server, that mistreats requests by a seeded lot."""

import asyncio
import json
import random
import ssl
import threading
from collections import Counter
from contextlib import suppress

import aiohttp
from aiohttp import web

AGENT = "through-chaos"
"""By this the audit log tells what came through the proxy."""

_REASONS = {
    409: "Conflict",
    410: "Expired",
    429: "TooManyRequests",
    500: "InternalError",
    503: "ServiceUnavailable",
}


class ChaosProxy:
    def __init__(self, cluster, folder, seed, rate):
        self.faults = Counter()
        self.rate = rate
        self.silent = False
        """Whether watches stay open and pass on nothing, as a connection that died unnoticed does."""
        self._cluster, self._lots = cluster, random.Random(seed)
        self._countdown, self._strike, self._writing = 0, None, 0
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        port = self._call(self._open())
        self.kubeconfig = folder / f"chaos-{seed}"
        config = {
            "current-context": "chaos",
            "contexts": [{"name": "chaos", "context": {"cluster": "chaos"}}],
            "clusters": [{"name": "chaos", "cluster": {"server": f"http://127.0.0.1:{port}"}}],
            "users": [],
        }
        self.kubeconfig.write_text(json.dumps(config))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._call(self._runner.cleanup())
        self._call(self._session.close())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def strike_at(self, count, strike):
        """Calls `strike` as that request arrives. The request still goes on to the server."""
        self._countdown, self._strike = count, strike

    @property
    def is_quiet(self):
        return not self._writing

    def _call(self, work):
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    async def _open(self):
        tls = ssl.create_default_context(cafile=self._cluster.folder.path / "ca.crt")
        tls.load_cert_chain(*self._cluster.client_certificate)
        connector = aiohttp.TCPConnector(ssl=tls, limit=0)
        self._session = aiohttp.ClientSession(connector=connector, timeout=aiohttp.ClientTimeout())
        app = web.Application(client_max_size=2**24)
        app.router.add_route("*", "/{path:.*}", self._handle)
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.01, handler_cancellation=True)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        return self._runner.addresses[0][1]

    async def _handle(self, request):
        body, is_watch = await request.read(), "watch" in request.query
        self._countdown -= 1
        if self._countdown == 0:
            self._strike()
        choices = [
            "drop before",
            "drop after",
            *_REASONS,
            *["stall", "stall", "stall", "go silent"] * is_watch,
        ]
        fault = self._lots.choice(choices) if self._lots.random() < self.rate * (1 + 3 * is_watch) else None
        self.faults[fault] += 1
        if fault in _REASONS:
            status = {
                "kind": "Status",
                "code": fault,
                "reason": _REASONS[fault],
                "message": "the proxy says so",
            }
            return web.json_response(
                status, status=fault, headers={"Retry-After": "1"} if fault == 429 else {}
            )
        response = web.Response()
        if is_watch and fault != "drop before":
            response = await self._relay_watch(request, fault)
        elif fault != "drop before":
            self._writing += 1
            response = await asyncio.shield(self._relay(request, body))
        if fault in ("drop before", "drop after") and request.transport:
            request.transport.abort()
        return response

    def _send(self, request, body=None):
        headers = {key: request.headers[key] for key in ("Accept", "Content-Type") if key in request.headers}
        url = self._cluster.server + request.raw_path
        return self._session.request(request.method, url, data=body, headers=headers | {"User-Agent": AGENT})

    async def _relay(self, request, body):
        try:
            async with self._send(request, body) as reply:
                return web.Response(
                    status=reply.status, body=await reply.read(), content_type="application/json"
                )
        finally:
            self._writing -= 1

    async def _relay_watch(self, request, fault):
        async with self._send(request) as reply:
            response = web.StreamResponse(status=reply.status)
            with suppress(ConnectionError):
                await response.prepare(request)
                async for chunk in reply.content.iter_any():
                    if fault == "drop after":
                        await response.write(chunk[: len(chunk) // 2])
                        break
                    if fault == "go silent" or self.silent:
                        await asyncio.Event().wait()
                    if fault == "stall":
                        await asyncio.sleep(self._lots.choice((0, 0, 0.5)))
                    await response.write(chunk)
            return response
