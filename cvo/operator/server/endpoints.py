"""Serves /metrics, /healthz and /readyz."""

import os
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from http import HTTPStatus

from aiohttp import web

from cvo.engine import events
from cvo.errors import UsageError
from cvo.kube.by_name import named
from cvo.kube.client import Client
from cvo.kube.errors import KubeError
from cvo.kube.informer import Informer
from cvo.kube.resources import CONFIG_MAPS
from cvo.objects import dig
from cvo.operator.server.authorization import Authorizer
from cvo.operator.server.tls import Certificates, ListenOptions

_CLIENT_AUTHORITY = ("kube-system", "extension-apiserver-authentication")
_METRICS_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_WHO_MAY = "It takes a token or client certificate of this cluster, whose user may get the URL /metrics.\n"


@asynccontextmanager
async def serving(
    options: ListenOptions,
    client: Client,
    metrics: Callable[[], bytes],
    why_not_ready: Callable[[], str],
    emit: events.Emit,
) -> AsyncIterator[None]:
    authorizer = Authorizer(client)

    async def scrape(request: web.Request) -> web.Response:
        if options.uses_tls:
            scheme, _, token = request.headers.get("Authorization", "").partition(" ")
            try:
                verdict = await authorizer.decide(
                    token.strip() if scheme.lower() == "bearer" else "", request.get_extra_info("peercert")
                )
            except KubeError:
                return web.Response(status=503, text="The cluster did not say whether you may read this.\n")
            if verdict is not HTTPStatus.OK:
                return web.Response(status=verdict, text=_WHO_MAY)
        return web.Response(body=metrics(), headers={"Content-Type": _METRICS_TYPE})

    async def alive(_: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def ready(_: web.Request) -> web.Response:
        problem = why_not_ready()
        return web.Response(status=503 if problem else 200, text=f"{problem or 'ok'}\n")

    app = web.Application()
    app.add_routes([web.get("/metrics", scrape), web.get("/healthz", alive), web.get("/readyz", ready)])
    async with AsyncExitStack() as stack:
        tls = None
        if options.uses_tls:
            namespace, name = _CLIENT_AUTHORITY
            informer = await stack.enter_async_context(
                Informer(client, CONFIG_MAPS, namespace, named(name)).running()
            )
            with suppress(KubeError):  # Tokens still work.
                await informer.synced()
            tls = Certificates(
                options,
                lambda: dig(informer.objects.get(_CLIENT_AUTHORITY), "data", "client-ca-file") or "",
                lambda text: emit(events.Warned(text)),
            ).context
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.5)
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        try:
            await web.TCPSite(runner, options.host or None, options.port, ssl_context=tls).start()
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
            raise UsageError(
                f"cannot listen on {options.host}:{options.port}: {cause}",
                "Choose another address with --listen, or pass --listen= to serve nothing.",
            ) from None
        host, port = runner.addresses[0][:2]
        url = f"{'https' if tls else 'http'}://{f'[{host}]' if ':' in host else host}:{port}"
        emit(events.Info(f"Serving /metrics, /healthz and /readyz at {url}"))
        yield
