"""A TCP relay on loopback in front of a real API server, which a test can make go silent."""

import json
import select
import socket
import threading
from contextlib import suppress

import yaml


class Relay:
    def __init__(self, cluster, folder):
        self._target = ("127.0.0.1", int(cluster.server.rpartition(":")[2]))
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._sockets, self._silent, self._accepting = [], set(), True
        config = yaml.safe_load(cluster.kubeconfig.read_text())
        config["clusters"][0]["cluster"]["server"] = f"https://127.0.0.1:{self._listener.getsockname()[1]}"
        self.kubeconfig = folder / "relayed-kubeconfig"
        self.kubeconfig.write_text(json.dumps(config))
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        _cut(self._listener, *self._sockets)

    def silence(self):
        """The connections that are open stay open, and carry nothing more."""
        self._silent.update(self._sockets)

    def part(self):
        """Cuts every connection, and takes no new one until `heal`."""
        self._accepting = False
        _cut(*self._sockets)

    def heal(self):
        self._accepting = True

    def _accept(self):
        with suppress(OSError), self._listener:
            while True:
                near = self._listener.accept()[0]
                if not self._accepting:
                    near.close()
                    continue
                far = socket.create_connection(self._target)
                self._sockets += [near, far]
                threading.Thread(target=self._carry, args=[near, far], daemon=True).start()

    def _carry(self, near, far):
        with suppress(OSError), near, far:
            while True:
                for source in select.select([near, far], [], [])[0]:
                    if not (data := source.recv(65536)):
                        if source is near or near not in self._silent:
                            return
                        while near.recv(65536):
                            pass
                        return
                    if near not in self._silent:
                        (far if source is near else near).sendall(data)


def _cut(*sockets):
    for each in sockets:
        with suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)
