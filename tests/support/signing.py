"""A signing key, made in-process, and a store for its signatures."""

import threading
from contextlib import contextmanager, suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import pysequoia

from cvo.signatures.claims import claim
from cvo.signatures.stores import add_to_store
from cvo.times import now
from tests.support.manifests import config_map

KEYRING = {"release.openshift.io/verification-config-map": ""}


def keyring_config_map(data, **fields):
    return config_map("release-verification", annotations=KEYRING, data=data, **fields)


class Signer:
    def __init__(self, folder: Path):
        self._key = pysequoia.Tsk.generate(
            "Releases <releases@example.com>", profile=pysequoia.Profile.RFC4880
        )
        self.public_key = str(self._key.extract_certificate())
        self.fingerprint = self._key.extract_certificate().fingerprint
        self.key_file = folder / f"{self.fingerprint}.key"
        folder.mkdir(parents=True, exist_ok=True)
        self.key_file.write_text(str(self._key))

    def config_map(self, store_url):
        return keyring_config_map({"verifier-public-key-test": self.public_key, "store-test": str(store_url)})

    def message(self, content: bytes):
        return pysequoia.sign(self._key.signer(), content, armor=False)

    def signature(self, pullspec):
        return self.message(claim(pullspec, pullspec.rpartition("@")[2], now()))

    def sign(self, pullspec, store_folder):
        """Returns the signature's file."""
        return add_to_store(Path(store_folder), pullspec.rpartition("@")[2], self.signature(pullspec))


@contextmanager
def web_store(folder: Path, answers=None):
    """Serves a folder on loopback. `answers` gives, by file name, a status, a body, or None to hang."""
    asked, over = [], threading.Event()

    class Handler(SimpleHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            answer = (answers or {}).get(self.path.partition("?")[0].rpartition("/")[2], "file")
            with suppress(OSError):
                if answer is None:
                    over.wait()
                elif isinstance(answer, int):
                    self.send_error(answer)
                elif isinstance(answer, bytes):
                    self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n" + answer)
                else:
                    super().do_GET()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield SimpleNamespace(url=f"http://127.0.0.1:{server.server_port}", asked=asked)
        finally:
            over.set()
            server.shutdown()
