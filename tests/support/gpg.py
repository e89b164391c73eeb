"""The real gpg, with a home of its own."""

import os
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.support.tools import tool


class Gpg:
    """Works in January 2020 unless told otherwise, so that things can have expired since."""

    def __init__(self, home):
        self.home = home
        self.env = os.environ | {"GNUPGHOME": home, "PATH": f"{tool('gpg').parent}:{os.environ['PATH']}"}

    def __call__(self, *args, stdin=b"", day="20200102", passphrase=""):
        flags = ["--batch", "--pinentry-mode=loopback", f"--passphrase={passphrase}"]
        command = [tool("gpg"), *flags, f"--faked-system-time={day}T000000!", *args]
        result = subprocess.run(command, input=stdin, capture_output=True, env=self.env)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def key(self, name, algorithm="ed25519", usage="sign", life="never", **options):
        """Returns its fingerprint."""
        args = ("--status-fd=1", "--quick-gen-key", f"{name}@example.com", algorithm, usage, life)
        return self(*args, day="20200101", **options).partition(b"KEY_CREATED")[2].split()[1].decode()

    def sign(self, key, content, *flags, **options):
        return self("--local-user", key, *flags, "--sign", stdin=content, **options)

    def retire(self, key, subkey=0):
        """Revokes it as no longer used, which by OpenPGP's rules leaves earlier signatures valid."""
        answers = f"key {subkey}\nrevkey\ny\n3\n\ny\nsave\n".encode()
        self("--command-fd=0", "--edit-key", key, stdin=answers, day="20200301")


@contextmanager
def running_gpg():
    # The path of the agent's socket must be short.
    with tempfile.TemporaryDirectory() as home:
        Path(home, "gpg-agent.conf").write_text("s2k-count 65536\n")
        peer = Gpg(home)
        try:
            yield peer
        finally:
            subprocess.run(["gpgconf", "--kill", "gpg-agent"], env=peer.env, check=True)
