"""The one part of a kubelet's API that the simulated node has: container logs, for `kubectl logs`."""

import asyncio
import ssl
from collections.abc import Callable

from aiohttp import web

from cvo.health.pods import NO_LOG
from cvo.kube.by_name import Key
from cvo.objects import Json, containers
from cvo.testenv.statedir import StateDir

_FOLLOW_INTERVAL = 0.1


async def serve_logs(folder: StateDir, find_pod: Callable[[Key], Json | None]) -> int:
    """Listens on loopback, to the API server alone, and returns the port."""

    async def logs(request: web.Request) -> web.StreamResponse:
        key = request.match_info["namespace"], request.match_info["pod"]
        name = request.match_info["container"]
        pod = find_pod(key)
        if not pod or all(container["name"] != name for _, container in containers((), pod["spec"])):
            raise web.HTTPNotFound(text=f"there is no container {name} in the pod {key[1]}")
        files = folder.container_logs(pod, name)
        if not files:
            return web.Response(text=f"{NO_LOG}\n")
        pid_file = folder.pod(pod) / f"{name}.pid"
        # While a container waits to restart, its last run is both its current and its previous one.
        previous = request.query.get("previous") == "true"
        if previous and pid_file.exists() and not (files := files[:-1]):
            raise web.HTTPBadRequest(text=f'previous terminated container "{name}" not found')

        response = web.StreamResponse(headers={"Content-Type": "text/plain"})
        await response.prepare(request)
        with files[-1].open("rb") as file:
            lines = file.readlines()
            tail = int(request.query.get("tailLines", len(lines)))
            limit = int(request.query.get("limitBytes", 0)) or None
            await response.write(b"".join(lines[max(len(lines) - tail, 0) :])[:limit])
            following = request.query.get("follow") == "true" and not previous and not limit
            while following:
                following = pid_file.exists()
                await asyncio.sleep(_FOLLOW_INTERVAL)
                await response.write(file.read())
        return response

    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=folder.path / "node-ca.crt")
    tls.verify_mode = ssl.CERT_REQUIRED
    tls.load_cert_chain(folder.path / "node.crt", folder.path / "node.key")
    app = web.Application()
    app.router.add_get("/containerLogs/{namespace}/{pod}/{container}", logs)
    runner = web.AppRunner(app, access_log=None, handler_cancellation=True)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
    return int(runner.addresses[0][1])
