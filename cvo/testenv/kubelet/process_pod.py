"""Runs the containers of one pod whose images the user mapped, as local processes."""

import asyncio
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from cvo import pki
from cvo.concurrency import wait_for_event
from cvo.kube.client import Client
from cvo.kube.errors import KubeError
from cvo.objects import Json, mappings
from cvo.testenv import container_command, control_plane, processes
from cvo.testenv.kubelet.pod_status import ContainerState, simulated_states, terminated
from cvo.testenv.kubelet.volumes_env import MissingInputError, PodInputs
from cvo.testenv.statedir import ClusterSettings, StateDir
from cvo.times import now, timestamp

# A kubelet takes minutes where these take seconds.
_RESTART_BACKOFF = (0.1, 1, 2, 4, 8)
_RETRY_SECONDS = 0.25
_REFRESH_MOUNTS = 1.0
_MESSAGE_BYTES = 2048


class ProcessPod:
    def __init__(
        self,
        client: Client,
        pod: Json,
        folder: StateDir,
        settings: ClusterSettings,
        changed: Callable[[], None],
    ) -> None:
        self.uid: str = pod["metadata"]["uid"]
        self.states = simulated_states(pod)
        self.finished = False
        self._client, self._pod, self._folder, self._settings = client, pod, folder, settings
        self._changed = changed
        self._path = folder.pod(pod)
        self._inputs = PodInputs(client, pod, self._path / "files")
        self._stopping, self._killing = asyncio.Event(), asyncio.Event()
        self._mapped = container_command.mapped_containers(settings.runs, pod["spec"])
        initial = mappings(pod, "spec", "initContainers")
        self._init_containers = [
            c for c in self._mapped if c in initial and c.get("restartPolicy") != "Always"
        ]
        for container in (
            (*self._init_containers, *pod["spec"]["containers"]) if self._init_containers else self._mapped
        ):
            reason = "PodInitializing" if self._init_containers else "ContainerCreating"
            self.states[container["name"]] = ContainerState({"waiting": {"reason": reason}})

    def stop(self, grace: float) -> None:
        """SIGTERM now, and SIGKILL after `grace` seconds."""
        self._stopping.set()
        if grace:
            asyncio.get_running_loop().call_later(grace, self._killing.set)
        else:
            self._killing.set()

    async def run(self) -> None:
        try:
            self._path.mkdir(parents=True, exist_ok=True)
            policy = self._pod["spec"]["restartPolicy"]
            for container in self._init_containers:
                if await self._run_container(container, "Never" if policy == "Never" else "OnFailure") != 0:
                    return
            rest = [container for container in self._mapped if container not in self._init_containers]
            waiting = {container["name"] for container in self._mapped}
            self.states |= {n: s for n, s in simulated_states(self._pod).items() if n not in waiting}
            self._changed()
            await asyncio.gather(*(self._run_container(c, c.get("restartPolicy", policy)) for c in rest))
        finally:
            self.finished = True
            self._changed()

    async def _run_container(self, container: Json, policy: str) -> int | None:
        """Runs it for as long as its policy says, and returns its last exit code."""
        restarts = 0
        last: Json = {}

        def report(state: Json, ready: bool = False) -> None:
            self.states[container["name"]] = ContainerState(state, ready, restarts, last)
            self._changed()

        while not self._stopping.is_set():
            try:
                command, directory, environment = await self._prepare(container)
            except (MissingInputError, KubeError, OSError) as error:
                reason = error.reason if isinstance(error, MissingInputError) else "CreateContainerError"
                report({"waiting": {"reason": reason, "message": str(error)}})
                await wait_for_event(self._stopping, _RETRY_SECONDS)
                continue
            started, log = timestamp(now()), self._path / f"{container['name']}.{restarts}.log"
            try:
                argv0 = container_command.program_name(command[0], container)
                async with processes.running(command, directory, environment, log, argv0) as process:
                    report({"running": {"startedAt": started}}, ready=True)
                    code = await self._wait_for_exit(process, container)
            except (OSError, ValueError) as error:
                code = 128
                log.write_text(f"cannot start {command[0]}: {error}\n")
            result = terminated(code, started, timestamp(now()))
            if code and container.get("terminationMessagePolicy") == "FallbackToLogsOnError":
                result["terminated"]["message"] = log.read_bytes()[-_MESSAGE_BYTES:].decode(errors="replace")
            if self._stopping.is_set() or policy == "Never" or (policy == "OnFailure" and code == 0):
                report(result)
                return code
            last = result
            report({"waiting": {"reason": "CrashLoopBackOff"}})
            await wait_for_event(self._stopping, _RESTART_BACKOFF[min(restarts, len(_RESTART_BACKOFF) - 1)])
            restarts += 1
        return None

    async def _prepare(self, container: Json) -> tuple[list[str], Path, dict[str, str]]:
        inputs, namespace = self._inputs, self._pod["metadata"]["namespace"]
        await inputs.write_mounts(container)
        variables = await inputs.environment(container)
        kubeconfig, server = self._path / "kubeconfig", self._client.transport.credentials.server
        authority, user = (self._folder.path / "ca.crt").read_bytes(), {"token": await inputs.token()}
        pki.write_private(kubeconfig, control_plane.kubeconfig("pod", server, authority, user, namespace))

        def relocate(text: str) -> str:
            return container_command.relocate(text, inputs.mounts(container), inputs.root(container))

        pattern = container_command.pattern_for(self._settings.runs, container)
        assert pattern
        self._folder.record_run(pattern)
        port = control_plane.free_ports(1)[0]
        run = self._settings.runs[pattern]
        command = container_command.fill(run.words, kubeconfig=kubeconfig, namespace=namespace, port=port)
        command += [
            relocate(container_command.expand(word, variables))
            for word in container_command.arguments(command, container)
        ]
        # Nothing inherited may lead the process to the user's own cluster.
        environment = {key: text for key, text in os.environ.items() if not key.startswith("KUBERNETES_")}
        environment |= {"HOSTNAME": self._pod["metadata"]["name"], "PYTHONUNBUFFERED": "1"}
        environment |= {key: relocate(text) for key, text in variables.items()}
        return command, Path(run.directory), environment | {"KUBECONFIG": str(kubeconfig)}

    async def _wait_for_exit(self, process: asyncio.subprocess.Process, container: Json) -> int:
        async def stop_on_request() -> None:
            await self._stopping.wait()
            with suppress(ProcessLookupError):
                if not self._killing.is_set():
                    process.terminate()
                await self._killing.wait()
                process.kill()

        async def refresh_mounts() -> None:
            while True:
                await asyncio.sleep(_REFRESH_MOUNTS)
                with suppress(MissingInputError, KubeError, OSError):  # It keeps the files that it has.
                    await self._inputs.write_mounts(container)

        pid_file = self._path / f"{container['name']}.pid"
        pid_file.write_text(str(process.pid))
        tasks = [asyncio.create_task(work()) for work in (stop_on_request, refresh_mounts)]
        try:
            code = await process.wait()
        finally:
            pid_file.unlink(missing_ok=True)
            for task in tasks:
                task.cancel()
        return code if code >= 0 else 128 - code
