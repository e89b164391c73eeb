"""The background process of a cluster: it runs the local control plane, and the simulators."""

import asyncio
import errno
import logging
import os
import shutil
import signal
import sys
import time
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from resource import RLIMIT_NOFILE, getrlimit, setrlimit

import orjson

from cvo import pki
from cvo.kube.client import Client, connect
from cvo.kube.connection_config import ConnectionOptions
from cvo.kube.resources import CONFIG_MAPS, DEPLOYMENTS, SERVICE_ACCOUNTS
from cvo.kube.retry import retry_transient
from cvo.objects import dig
from cvo.testenv import control_plane, egress_proxy, kind, processes
from cvo.testenv.kubelet import node
from cvo.testenv.simulated_operators import Script, SimulatedOperators
from cvo.testenv.statedir import ClusterSettings, StateDir

_log = logging.getLogger(__name__)
_MANAGER = "cvo-simulator"
"""What the simulators make must not pass for the unnamed release's."""
_STARTING_SECONDS = 120
_OTHER_BUILD = (
    "Set CVO_CLUSTER_BIN to a folder of programs that are, or use `--provider kind`. "
    "On Apple silicon, Intel programs run after `softwareupdate --install-rosetta`."
)
_OPEN_FILES = 10_240
"""The most that every macOS allows."""


class _Supervisor:
    def __init__(self, folder: StateDir) -> None:
        self._folder = folder
        self._settings: ClusterSettings = folder.settings()
        self._pids: dict[str, int] = {}

    async def run(self) -> None:
        settings, local = self._settings, not self._settings.kind_name
        async with asyncio.TaskGroup() as group:
            group.create_task(self._follow_owner())
            if local:
                for name in ("etcd", "kube-apiserver"):
                    group.create_task(self._keep_running(name))
            async with connect(
                ConnectionOptions(self._folder.kubeconfig), retry_seconds=_STARTING_SECONDS
            ) as plain:
                client = Client(plain.transport, manager=_MANAGER)
                await _until(client.transport.is_ready)
                if local:
                    group.create_task(self._keep_running("kube-controller-manager"))
                    simulated = node.SimulatedNode(client, group, self._folder, settings)
                    await egress_proxy.serve(self._folder.path, simulated.network.route)
                    await simulated.start()
                    await _until_controllers_run(client)
                else:
                    await retry_transient(lambda: node.label_control_plane(client))
                if settings.simulate_operators:
                    SimulatedOperators(
                        client, group, lambda _: Script(settings.operator_delay), settings.runs
                    )
                self._folder.ready_file.touch()
                await asyncio.Event().wait()

    async def _keep_running(self, name: str) -> None:
        """Starts the program again whenever it ends, so that a test can restart it by killing it."""
        environment = control_plane.program_environment()
        folder, command = self._folder, self._settings.commands[name]
        while True:
            for left_behind in control_plane.ETCD_SOCKETS if name == "etcd" else ():
                (folder.path / left_behind).unlink(missing_ok=True)
            try:
                async with processes.running(command, folder.path, environment, folder.log(name)) as process:
                    self._pids[name] = process.pid
                    pki.write_private(folder.pids_file, orjson.dumps(self._pids))
                    code = await process.wait()
            except OSError as error:
                if errno.errorcode.get(error.errno or 0) not in ("ENOEXEC", "EBADARCH"):
                    raise
                raise _StartError(f"{command[0]} is not built for this machine.\n{_OTHER_BUILD}") from None
            if not folder.ready_file.exists():
                raise _StartError(f"{name} exited with code {code}:\n{folder.log_tail(name)}")
            _log.warning("%s exited with code %s; starting it again", name, code)
            await asyncio.sleep(1)

    async def _follow_owner(self) -> None:
        """Ends the cluster with the process that owns it, or when its folder is deleted."""
        while self._folder.path.exists() and not _is_abandoned(self._folder, self._settings.owner):
            await asyncio.sleep(0.5)
        if self._settings.kind_name:
            kind.delete(self._settings.kind_name, self._folder.path / "unused")
        raise _StartError("its owner or its folder is gone")


class _StartError(Exception):
    pass


def _is_abandoned(folder: StateDir, owner: int | None) -> bool:
    return owner not in (None, os.getppid()) and not folder.is_disowned()


async def _until(check: Callable[[], Awaitable[object]]) -> None:
    """Each question takes CPU from the start that it waits for, so a slow start is asked less often."""
    began = time.monotonic()
    while not await check():
        await asyncio.sleep(min(max(0.05, (time.monotonic() - began) / 15), 1))


async def _until_controllers_run(client: Client) -> None:
    """The controllers start one by one, so the proof is the work of those that a release needs first."""
    probe = DEPLOYMENTS.new("cvo-probe", "kube-system") | {
        "spec": {
            "selector": {"matchLabels": {"app": "cvo-probe"}},
            "template": {
                "metadata": {"labels": {"app": "cvo-probe"}},
                "spec": {"containers": [{"name": "probe", "image": "probe.invalid/probe"}]},
            },
        }
    }
    for resource, name in ((SERVICE_ACCOUNTS, "default"), (CONFIG_MAPS, "kube-root-ca.crt")):
        await _until(partial(client.get, resource, name, "kube-system"))
    live = (await client.apply(DEPLOYMENTS, probe)).body

    async def available() -> object:
        return dig(await client.get(DEPLOYMENTS, "cvo-probe", "kube-system"), "status", "availableReplicas")

    await _until(available)
    await client.delete(DEPLOYMENTS, live)


def _allow_more_open_files() -> None:
    """macOS starts with 256. etcd holds a connection for each kind, and does not raise its own limit."""
    soft, hard = getrlimit(RLIMIT_NOFILE)
    if soft < _OPEN_FILES:
        setrlimit(RLIMIT_NOFILE, (min(_OPEN_FILES, hard), hard))


async def _main(folder: StateDir) -> None:
    main, owner = asyncio.current_task(), folder.settings().owner
    assert main
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, main.cancel)
    try:
        await _Supervisor(folder).run()
    except* asyncio.CancelledError:
        pass
    except* (_StartError, OSError) as errors:
        print(errors.exceptions[0], file=sys.stderr)
    if _is_abandoned(folder, owner):  # No one is left to remove the keys and the data.
        shutil.rmtree(folder.path, ignore_errors=True)


if __name__ == "__main__":
    logging.Formatter.converter = time.gmtime
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    _allow_more_open_files()
    asyncio.run(_main(StateDir(Path(sys.argv[1]))))
