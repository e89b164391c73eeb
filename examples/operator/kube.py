"""Just enough of a Kubernetes client for the operator, so that its image needs nothing but Python."""

import base64
import json
import os
import ssl
import threading
import time
import urllib.request
from collections.abc import Callable
from contextlib import suppress
from http.client import HTTPException
from pathlib import Path
from typing import Any
from urllib.error import HTTPError

Json = dict[str, Any]
FAILURES = (OSError, HTTPException)

_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")


class Kube:
    def __init__(self) -> None:
        self._token = ""
        if "KUBECONFIG" in os.environ:  # Under `cvo cluster up --run`, which writes it as JSON.
            config = json.loads(Path(os.environ["KUBECONFIG"]).read_text())
            cluster, self._token = config["clusters"][0]["cluster"], config["users"][0]["user"]["token"]
            self._server = cluster["server"]
            authority = base64.b64decode(cluster["certificate-authority-data"]).decode()
        else:
            host, port = os.environ["KUBERNETES_SERVICE_HOST"], os.environ["KUBERNETES_SERVICE_PORT"]
            self._server = f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"
            authority = (_ACCOUNT / "ca.crt").read_text()
        tls = urllib.request.HTTPSHandler(context=ssl.create_default_context(cadata=authority))
        self._opener = urllib.request.build_opener(tls, urllib.request.ProxyHandler({}))

    def get(self, path: str) -> Json:
        """An empty dict where there is no such object."""
        try:
            return self.send("GET", path)
        except HTTPError as error:
            if error.code != 404:
                raise
            return {}

    def apply(self, path: str, body: Json) -> Json:
        return self.send("PATCH", f"{path}?fieldManager=operator&force=true", body)

    def send(self, method: str, path: str, body: Json | None = None) -> Json:
        with self._open(method, path, body, timeout=5) as response:
            return dict(json.load(response))

    def watch(self, query: str, changed: Callable[[], None]) -> None:
        def follow() -> None:
            while True:
                with (
                    suppress(*FAILURES),
                    self._open("GET", f"{query}&watch=true", None, timeout=300) as events,
                ):
                    for _ in events:
                        changed()
                time.sleep(1)

        threading.Thread(target=follow, daemon=True).start()

    def _open(self, method: str, path: str, body: Json | None, timeout: float) -> Any:
        headers = {
            "Authorization": f"Bearer {self._token or (_ACCOUNT / 'token').read_text()}",
            "Content-Type": "application/apply-patch+yaml" if method == "PATCH" else "application/json",
        }
        data = json.dumps(body).encode() if body else None
        request = urllib.request.Request(self._server + path, data, headers, method=method)
        try:
            return self._opener.open(request, timeout=timeout)
        except HTTPError as error:
            error.msg = (
                json.load(error)["message"] if "json" in error.headers.get_content_type() else error.msg
            )
            raise
