"""The private folder in which a throw-away cluster keeps everything."""

import fcntl
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

import msgspec

from cvo.errors import UsageError
from cvo.objects import Json
from cvo.pki import write_private
from cvo.testenv.container_command import Command


@dataclass(frozen=True, slots=True)
class ClusterSettings:
    simulate_operators: bool = False
    operator_delay: float = 0
    owner: int | None = None
    """The process that started the cluster, where the cluster should end with it."""
    exported: str | None = None
    """A copy of the kubeconfig, outside the folder, to delete with the cluster."""
    commands: dict[str, list[str]] = field(default_factory=dict)
    """The local control plane's programs."""
    kind_name: str | None = None
    runs: dict[str, Command] = field(default_factory=dict)
    audit: bool = False
    """The local API server logs every write, to the folder's `audit` log."""
    audit_operators: bool = False
    """It logs every request of a ServiceAccount instead. This works on kind too."""


@dataclass(frozen=True, slots=True)
class StateDir:
    path: Path

    @classmethod
    def named(cls, name: str) -> "StateDir":
        if not re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,40}[a-z0-9])?", name):
            raise UsageError(f'the cluster name "{name}" must be short, in lower-case letters, digits and -')
        return cls(_clusters_folder() / name)

    @staticmethod
    def names() -> list[str]:
        return sorted(path.name for path in _clusters_folder().glob("*"))

    @property
    def context(self) -> str:
        return f"cvo-{self.path.name}"

    @property
    def kubeconfig(self) -> Path:
        return self.path / "kubeconfig"

    @property
    def ready_file(self) -> Path:
        return self.path / "ready"

    @property
    def pids_file(self) -> Path:
        return self.path / "pids.json"

    @property
    def settings_file(self) -> Path:
        return self.path / "settings.json"

    def log(self, program: str) -> Path:
        return self.path / f"{program}.log"

    def log_tail(self, program: str) -> str:
        lines = self.log(program).read_text(errors="replace").splitlines()
        return "\n".join(line[:400] for line in lines[-8:])

    def pod(self, pod: Json) -> Path:
        """A pod's files and logs. They stay when it has gone."""
        metadata = pod["metadata"]
        return self.path / "pods" / f"{metadata['namespace']}_{metadata['name'][:150]}_{metadata['uid'][:8]}"

    def container_logs(self, pod: Json, container: str) -> list[Path]:
        """One for each run, oldest first."""
        return sorted(self.pod(pod).glob(f"{container}.*.log"), key=lambda path: int(path.suffixes[-2][1:]))

    def record_run(self, pattern: str) -> None:
        if pattern in self.never_run():
            with (self.path / "ran").open("a") as file:
                print(pattern, file=file)

    def never_run(self) -> list[str]:
        """The image patterns of --run that no container has matched."""
        if not self.settings_file.exists():
            return []
        ran = (self.path / "ran").read_text().split() if (self.path / "ran").exists() else []
        return [pattern for pattern in self.settings().runs if pattern not in ran]

    def kind_name(self) -> str | None:
        return self.settings().kind_name if self.settings_file.exists() else None

    def is_disowned(self) -> bool:
        """Whether the cluster has no owner now. It may have had one at its start."""
        try:
            return self.settings().owner is None
        except OSError:
            return False

    def settings(self) -> ClusterSettings:
        return msgspec.json.decode(self.settings_file.read_bytes(), type=ClusterSettings)

    def save(self, settings: ClusterSettings) -> None:
        write_private(self.settings_file, msgspec.json.encode(settings))

    def try_lock(self) -> IO[str] | None:
        """The lock that the supervisor holds for its life, or None while it lives. The file holds its pid."""
        file = (self.path / "lock").open("a+")
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            file.close()
            return None
        return file

    def supervisor(self) -> int | None:
        """Only a held lock proves that the pid in it has not passed to another process."""
        if lock := self.try_lock():
            lock.close()
            return None
        text = (self.path / "lock").read_text()
        return int(text) if text else None


def _clusters_folder() -> Path:
    state = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state")
    return state.absolute() / "cvo" / "clusters"
