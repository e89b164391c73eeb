"""Logins that meet the command's own streams: a plugin that talks or prompts, and a kubeconfig in a pipe."""

import asyncio
import json
import os
import pty
import select
import shlex
import signal
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from subprocess import PIPE

import pytest
import yaml

from cvo.kube.client import connect
from cvo.kube.connection_config import ConnectionOptions
from cvo.kube.helm_flags import helm_flags
from cvo.testenv.binaries import find_programs
from tests.support.manifests import config_map, manifest, operator
from tests.support.processes import is_running
from tests.support.runs import CVO
from tests.support.tools import tool
from tests.support.waiting import LIMIT, eventually

V1 = "client.authentication.k8s.io/v1"
RBAC = "rbac.authorization.k8s.io"


@pytest.fixture
def token(cluster, ns):
    role = {"apiGroup": RBAC, "kind": "ClusterRole", "name": "cluster-admin"}
    subject = {"kind": "ServiceAccount", "name": "robot", "namespace": ns}
    cluster.apply(manifest(f"{RBAC}/v1", "ClusterRoleBinding", ns, roleRef=role, subjects=[subject]))
    return cluster.token("robot", ns)


@pytest.fixture
def with_plugin(cluster, token, tmp_path):
    """A kubeconfig whose plugin runs `script` in `tmp_path`, and then prints `answer`."""

    def write(script, mode="IfAvailable", **status):
        answer = {"apiVersion": V1, "kind": "ExecCredential", "status": {"token": token} | status}
        (tmp_path / "answer").write_text(json.dumps(answer))
        args = ["-c", f"cd {shlex.quote(str(tmp_path))}\n{script}\ncat answer"]
        config = yaml.safe_load(cluster.kubeconfig.read_text())
        plugin = {"apiVersion": V1, "command": "sh", "args": args, "interactiveMode": mode}
        config["users"][0]["user"] = {"exec": plugin}
        (tmp_path / "kubeconfig").write_text(json.dumps(config))
        return tmp_path / "kubeconfig"

    return write


@contextmanager
def piped(content):
    """As a shell's `<(...)`."""
    reader, writer = os.pipe()
    with os.fdopen(writer, "wb") as file:
        file.write(content)
    with os.fdopen(reader, "rb"):
        yield Path(f"/dev/fd/{reader}")


class Terminal:
    def __init__(self, *command):
        self.shown = ""
        self._near, far = pty.openpty()
        env = os.environ | {"TERM": "xterm"}
        self.process = subprocess.Popen(command, stdin=far, stdout=far, stderr=far, env=env)
        os.close(far)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self._near)

    def read(self):
        with suppress(OSError):
            while select.select([self._near], [], [], 0)[0] and (data := os.read(self._near, 2**16)):
                self.shown += data.decode(errors="replace")
        return self.shown

    def expect(self, text):
        eventually(lambda: text in self.read(), lambda: repr(self.shown[-2000:]))

    def type(self, line):
        os.write(self._near, f"{line}\n".encode())

    def wait(self):
        eventually(lambda: self.read() is not None and self.process.poll() is not None)
        return self.process.returncode


def test_a_device_code_is_shown_while_the_plugin_waits_and_it_cannot_take_our_input(with_plugin, tmp_path):
    script = "echo 'Enter ABCD' >&2; cat > taken; until [ -e entered ]; do sleep 0.05; done"
    command = [*CVO, "list", "--output=json", "--kubeconfig", with_plugin(script)]
    with subprocess.Popen(command, stdin=PIPE, stdout=PIPE, stderr=PIPE, text=True) as process:
        said = process.stderr.readline()
        (tmp_path / "entered").touch()
        output, _ = process.communicate("a payload", timeout=LIMIT)
    assert (said, process.returncode, json.loads(output)["releases"]) == ("Enter ABCD\n", 0, [])
    assert (tmp_path / "taken").read_text() == ""


@pytest.mark.parametrize(("mode", "interactive"), [("Never", False), ("Always", True)])
def test_a_plugin_that_fails_at_a_terminal_is_heard_as_kubectl_hears_it(
    with_plugin, tmp_path, mode, interactive
):
    script = 'echo "$KUBERNETES_EXEC_INFO" > info; [ -t 0 ] && echo prompting >&2; echo "Log in" >&2; exit 3'
    flag = f"--kubeconfig={with_plugin(script, mode)}"
    for command in ((find_programs() / "kubectl", "auth", "whoami"), (*CVO, "list")):
        with Terminal(*command, flag) as terminal:
            code = terminal.wait()
            shown = terminal.read()
        assert (code != 0, "Log in" in shown, "prompting" in shown) == (True, True, interactive)
        assert json.loads((tmp_path / "info").read_text())["spec"] == {"interactive": interactive}
    assert (code, "exited with 3" in shown) == (2, True)


def test_the_board_makes_way_for_a_prompt_in_the_middle_of_a_rollout(cluster, ns, with_plugin, tmp_path):
    script = "if rm ask 2>/dev/null; then printf 'PIN: ' >&2; read pin; echo $pin > pin; fi"
    kubeconfig = with_plugin(script, expirationTimestamp="2001-01-01T00:00:00Z")
    release = cluster.release("1.0.0", {"10_a": operator(ns, "1.0.0"), "20_b": config_map("c", ns)})
    with Terminal(*CVO, "apply", "--kubeconfig", kubeconfig, "--payload", release) as terminal:
        terminal.expect("waiting on")
        (tmp_path / "ask").touch()
        for number in range(LIMIT * 4):  # Each change makes cvo write, and its credential soon expires.
            cluster.report(ns, "0.9.0", Degraded=True, message=f"Change {number}")
            time.sleep(0.25)
            if "PIN: " in terminal.read():
                break
        cluster.report(ns, "1.0.0")
        time.sleep(0.5)  # The board would be drawn three times.
        assert terminal.read().endswith("\x1b[?25hPIN: ")  # The cursor is shown.
        terminal.type("1234")
        assert terminal.wait() == 0
        assert "100%" in terminal.read().partition("PIN: ")[2]
    assert (tmp_path / "pin").read_text() == "1234\n"


async def test_a_piped_kubeconfig_serves_a_second_connection_and_a_login_after_a_401(
    with_plugin, token, tmp_path
):
    script = f"echo >> runs; if [ ! -e refused ]; then touch refused; sed s/{token[-20:]}/x/ answer; exit; fi"
    with piped(with_plugin(script).read_bytes()) as path:
        for _ in range(2):
            async with connect(ConnectionOptions(path)) as client:
                assert client.transport.credentials.headers == [("Authorization", f"Bearer {token}")]
    assert (tmp_path / "runs").read_text() == "\n\n"


async def test_helm_gets_a_copy_of_a_piped_kubeconfig_for_as_long_as_it_needs_one(with_plugin, tmp_path):
    with piped(with_plugin("").read_bytes()) as path:
        async with connect(ConnectionOptions(path)) as client:
            with helm_flags(client.transport) as flags:
                env = {"HOME": str(tmp_path), "PATH": os.environ["PATH"]}
                done = subprocess.run([tool("helm"), "list", *flags], env=env, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert not Path(flags[-1].partition("=")[2]).exists()


async def test_a_plugin_that_still_waits_ends_with_the_connection(with_plugin, tmp_path):
    script = "if [ -e first ]; then echo $$ > next; mv next pid; exec sleep 600; fi; touch first"
    kubeconfig = with_plugin(script, expirationTimestamp="2001-01-01T00:00:00Z")

    async def ask_forever(client):
        while await client.transport.is_ready():
            await asyncio.sleep(0.1)

    async with connect(ConnectionOptions(kubeconfig)) as client:
        asking = asyncio.create_task(ask_forever(client))
        await asyncio.to_thread(eventually, (tmp_path / "pid").exists)
        asking.cancel()
    pid = int((tmp_path / "pid").read_text())
    assert await asyncio.to_thread(eventually, lambda: not is_running(pid))


@pytest.mark.parametrize(
    ("command", "number", "code"),
    [("apply", signal.SIGTERM, 1), ("start", signal.SIGTERM, 0), ("diff", signal.SIGINT, 130)],
)
def test_one_signal_ends_a_command_and_the_plugin_that_waits_for_its_first_login(
    cluster, ns, with_plugin, tmp_path, command, number, code
):
    kubeconfig = with_plugin("echo $$ > next; mv next pid; exec sleep 600")
    release = cluster.release("1.0.0", {"10_a": config_map("c", ns)})
    with Terminal(*CVO, command, "--kubeconfig", kubeconfig, "--payload", release) as terminal:
        eventually((tmp_path / "pid").exists)
        terminal.process.send_signal(number)
        assert terminal.wait() == code
        assert "Traceback" not in terminal.read()
    assert not is_running(int((tmp_path / "pid").read_text()))
