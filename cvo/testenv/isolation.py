"""Gives a pod its own user, network, mount and UTS namespaces, with no need for root."""

import asyncio
import marshal
import os
import platform
import socket
import sys
import tempfile
from collections.abc import AsyncIterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from cvo.errors import UsageError
from cvo.testenv import processes
from cvo.testenv.mount_plan import Step, plan_mounts
from cvo.testenv.tunnel import Streams

_PROGRAM = (sys.executable, "-IS", str(Path(__file__).with_name("namespace_program.py")))
_ANSWER_SECONDS = 30
_MOST_SOCKETS = 64
_SETTINGS = {  # The value that forbids user namespaces, and one that allows them.
    "kernel.apparmor_restrict_unprivileged_userns": ("1", "0"),
    "kernel.unprivileged_userns_clone": ("0", "1"),
    "user.max_user_namespaces": ("0", "15000"),
    "user.max_net_namespaces": ("0", "15000"),
}


@dataclass(frozen=True, slots=True)
class Launch:
    command: Sequence[str]
    folder: Path
    environment: Mapping[str, str]
    argv0: str | None = None


class PodNamespaces:
    """Those that a pod's containers share. The network leads only to its gateway, which leads nowhere."""

    def __init__(self, pid: int, channel: socket.socket, has_gateway: bool) -> None:
        self.pid, self._channel, self.has_gateway = pid, channel, has_gateway
        self._spare: dict[bool, list[socket.socket]] = {False: [], True: []}

    def new_socket(self, *, gateway: bool = False) -> socket.socket:
        """A TCP socket belongs to the network in which it was made, whichever process uses it.

        The gateway has every address of the Services' range.
        """
        if not (spare := self._spare[gateway]):
            self._channel.send(bytes([gateway]))
            spare += [socket.socket(fileno=n) for n in socket.recv_fds(self._channel, 1, _MOST_SOCKETS)[1]]
        if not spare:
            raise OSError("the pod's network has gone")
        spare[-1].setblocking(False)
        return spare.pop()

    async def connect(self, port: int) -> Streams:
        connection = self.new_socket()
        try:
            await asyncio.get_running_loop().sock_connect(connection, ("127.0.0.1", port))
        except BaseException:
            connection.close()
            raise
        return await asyncio.open_connection(sock=connection)

    def close(self) -> None:
        for spare in self._spare.values():
            while spare:
                spare.pop().close()


@asynccontextmanager
async def pod_namespaces(hostname: str, log: Path) -> AsyncIterator[PodNamespaces]:
    async with _program([hostname], log) as (holder, channel):
        async with asyncio.timeout(_ANSWER_SECONDS):
            answer = await asyncio.get_running_loop().sock_recv(channel, 4096)
        if answer not in (b"\0", b"\1"):
            raise OSError(answer.decode() or log.read_text(errors="replace").strip())
        _map_ids(holder.pid)
        channel.settimeout(_ANSWER_SECONDS)
        namespaces = PodNamespaces(holder.pid, channel, has_gateway=answer == b"\1")
        try:
            yield namespaces
        finally:
            namespaces.close()


@asynccontextmanager
async def running(
    pid: int, launch: Launch, log: Path, root: Path | None = None, steps: Sequence[Step] = ()
) -> AsyncIterator[asyncio.subprocess.Process]:
    """As `processes.running`, in the namespaces of `pid`.

    With `root`, an empty folder, the process has mounts of its own, which `steps` make.
    """
    program, *rest = launch.command
    place = (pid, str(root or ""), list(steps), str(launch.folder.absolute()))
    request = marshal.dumps((*place, program, [launch.argv0 or program, *rest], dict(launch.environment)))
    async with _program([], log) as (process, channel):
        loop = asyncio.get_running_loop()
        async with asyncio.timeout(_ANSWER_SECONDS):
            await loop.sock_sendall(channel, request)
            channel.shutdown(socket.SHUT_WR)
            if error := await loop.sock_recv(channel, 4096):
                raise OSError(error.decode(errors="replace"))
        yield process


@asynccontextmanager
async def _program(
    arguments: list[str], log: Path
) -> AsyncIterator[tuple[asyncio.subprocess.Process, socket.socket]]:
    near, far = socket.socketpair()
    near.setblocking(False)
    with near, far:
        command = [*_PROGRAM, *arguments]
        async with processes.running(command, Path("/"), os.environ, log, stdin=far.fileno()) as process:
            far.close()
            yield process, near


def _map_ids(pid: int) -> None:
    """The user keeps their ids. Root keeps all ids, and so its access to other users' files."""
    Path(f"/proc/{pid}/setgroups").write_text("deny")
    for name, own in (("uid_map", os.geteuid()), ("gid_map", os.getegid())):
        ranges = [line.split() for line in Path("/proc/self", name).read_text().splitlines()]
        file = Path(f"/proc/{pid}", name)
        try:
            file.write_text("".join(f"{first} {first} {count}\n" for first, _, count in ranges))
        except PermissionError:
            file.write_text(f"{own} {own} 1\n")


def check_isolation(opt_out: str = "Pass --host-network (to pytest, --cvo-host-network)") -> None:
    """Raises UsageError unless an isolated pod can start on this machine. It blocks while it tries one."""
    instead = f"{opt_out} to run operators on this machine's network"
    if platform.system() != "Linux":
        raise UsageError(f"an isolated pod needs Linux, and this is {platform.system()}", f"{instead}.")
    try:
        with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(1) as thread:
            thread.submit(asyncio.run, _try_pod(Path(folder))).result()  # This thread may have a loop.
    except OSError as error:
        raise _refusal(error, instead) from None


async def _try_pod(folder: Path) -> None:
    (root := folder / "root").mkdir()
    launch, log = Launch(["/bin/sh", "-c", ":"], Path("/"), {}), folder / "log"
    async with AsyncExitStack() as stack:
        pod = await stack.enter_async_context(pod_namespaces("check", log))
        await stack.enter_async_context(running(pod.pid, launch, log, root, plan_mounts({}, (), ())))


def _refusal(error: OSError, instead: str) -> UsageError:
    problem = f"cannot isolate a pod, because this machine does not allow user namespaces ({error})"
    for name, (forbids, allows) in _SETTINGS.items():
        with suppress(OSError):
            if Path("/proc/sys", *name.split(".")).read_text().strip() == forbids:
                advice = f"{instead}, or allow them with `sudo sysctl {name}={allows}`."
                return UsageError(f"{problem}: {name} is {forbids}", advice)
    advice = "In a container, its seccomp or AppArmor profile usually forbids them."
    return UsageError(problem, f"{instead}, or allow user namespaces. {advice}")
