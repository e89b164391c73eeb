"""What the operator manages. `serve VERSION` answers with it; `migrate VERSION` checks the database's."""

import os
import signal
import sys
import time
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

action, version = sys.argv[1:]


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.send_response(200)
        self.end_headers()
        self.wfile.write(version.encode())


def database_version() -> str:
    for _ in range(15):  # A Service's rules trail its pods.
        try:
            with urllib.request.urlopen(f"http://{os.environ['DATABASE_SERVICE_HOST']}", timeout=2) as reply:
                return str(reply.read().decode())
        except OSError:
            time.sleep(1)
    return "no answer"


signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
if action == "serve":
    ThreadingHTTPServer(("", 8080), Handler).serve_forever()
elif (found := database_version()) != version:
    sys.exit(f"The database should be at {version}, and gives {found}")
