"""Where the operator listens, and the certificates that it does so with."""

import re
import ssl
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from cvo.errors import UsageError
from cvo.net.http import is_loopback


@dataclass(frozen=True, slots=True)
class ListenOptions:
    host: str
    port: int
    files: tuple[Path, Path] | None
    """The certificate and its key."""
    self_signed: bool

    @classmethod
    def parse(
        cls, address: str, cert: Path | None, key: Path | None, self_signed: bool
    ) -> "ListenOptions | None":
        if not address:
            return None
        match = re.fullmatch(r"(?:\[([0-9a-fA-F:.]+)\]|([-\w.]*)):([0-9]{1,5})", address, re.ASCII)
        if not match or int(match[3]) > 65535:
            raise UsageError(f'--listen "{address}" must read HOST:PORT, such as 127.0.0.1:9099')
        if (cert is None) != (key is None):
            raise UsageError("--serving-cert-file and --serving-key-file go together")
        options = cls(match[1] or match[2], int(match[3]), (cert, key) if cert and key else None, self_signed)
        if not (is_loopback(options.host) or options.uses_tls):
            raise UsageError(
                f"--listen {address} is not a loopback address, so it needs TLS",
                "Pass --serving-cert-file and --serving-key-file, or --self-signed.",
            )
        return options

    @property
    def uses_tls(self) -> bool:
        return bool(self.files or self.self_signed)


class Certificates:
    """Gives each new connection the files, and the authority of client certificates, as they are now."""

    def __init__(
        self, options: ListenOptions, client_authority: Callable[[], str], warn: Callable[[str], None]
    ) -> None:
        self._options, self._client_authority, self._warn = options, client_authority, warn
        self._inputs = self._read_inputs()
        try:
            self._current = self._build()
        except OSError as error:
            raise UsageError(self._problem(error)) from None
        self.context = self._current
        self.context.sni_callback = self._choose

    def _choose(self, connection: ssl.SSLObject | ssl.SSLSocket, *_: object) -> None:
        if (inputs := self._read_inputs()) != self._inputs:
            self._inputs = inputs
            try:
                self._current = self._build()
            except OSError as error:  # One file of the two may be new.
                self._warn(f"keeping the last certificate: {self._problem(error)}")
        connection.context = self._current

    def _read_inputs(self) -> tuple[str, list[bytes] | None]:
        try:
            return self._client_authority(), [file.read_bytes() for file in self._options.files or ()]
        except OSError:
            return self._client_authority(), None

    def _build(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.verify_mode = ssl.CERT_OPTIONAL
        context.num_tickets = 0  # A resumed session would outlive a change of authority.
        authority, contents = self._inputs
        if authority:
            context.load_verify_locations(cadata=authority)
        if self._options.files and (contents or not self._options.self_signed):
            context.load_cert_chain(*self._options.files, password="")
            return context

        from cvo import pki

        with tempfile.TemporaryDirectory() as folder:
            pki.issue("cvo", pki.issue("cvo-self-signed")).save(Path(folder), "tls")
            context.load_cert_chain(Path(folder, "tls.crt"), Path(folder, "tls.key"))
        return context

    def _problem(self, error: OSError) -> str:
        what = " and ".join(map(str, self._options.files or ["a self-signed certificate"]))
        cause = (
            "they are not a PEM certificate and its key"
            if isinstance(error, ssl.SSLError)
            else error.strerror
        )
        return f"cannot serve with {what}: {cause}"
