"""`cvo apply`, `status` and `history` as processes: what they print, and how they exit."""

import json
import os
import pty
import re
import signal
import subprocess

import pytest

from tests.support.api import CLUSTER_VERSION, LEASE
from tests.support.manifests import config_map, operator, write_files
from tests.support.runs import CVO, cvo

HOSTILE = "[bold]x\x1b[2J\nerror: forged"


@pytest.fixture
def gated(cluster, ns):
    """A release that waits for `ledger`."""
    cluster.report("ledger", "0.9.0", message=HOSTILE, Available=False)
    return cluster.release("1.0.0", {"10_ledger": [operator("ledger", "1.0.0"), config_map("after", ns)]})


def test_the_log_has_the_lines_that_people_search_for(cluster, ns):
    result = cluster.cvo("apply", "--payload", cluster.release("1.0.0", {"10_a": config_map("c", ns)}))
    assert (result.returncode, result.stdout[:36]) == (0, "Cluster version is 1.0.0 (1 created;")
    assert [line.partition(" ")[2] for line in result.stderr.splitlines()] == [
        f'Installing 1.0.0 on the context "cvo-cluster" ({cluster.server})',
        "apply: 1.0.0 on generation 1 in state Initializing at attempt 0",
        f'Running sync for configmap "{ns}/c" (1 of 1)',
        f'Created configmap "{ns}/c" (1 of 1)',
        f'Done syncing for configmap "{ns}/c" (1 of 1)',
        "Result of work: completed, errs=[]",
    ]
    status, history = cluster.cvo("status"), cluster.cvo("history", "-o", "json")
    assert (status.returncode, status.stdout.splitlines()[0]) == (0, "Cluster version is 1.0.0")
    assert json.loads(history.stdout) == {"history": cluster.status()["history"]}


def test_a_timeout_says_what_was_awaited_and_what_to_try(cluster, gated):
    result = cluster.cvo("apply", "--payload", gated, "--timeout", "5s")
    assert (result.returncode, result.stdout) == (1, "")
    last = result.stderr[result.stderr.index("\nerror: timed out") :]
    assert 'for clusteroperator "ledger" (1 of 2), from 0000_10_ledger_x.yaml:1' in last
    assert "Try: See `kubectl describe clusteroperator ledger`" in last
    assert "1 manifest was not reached" in last

    status = cluster.cvo("status")
    assert status.returncode == 1
    assert "run `cvo apply` or `cvo start` again" in status.stdout
    for text in (result.stderr, status.stdout):
        assert "[bold]x\\x1b[2J" in text
        assert "\nerror: forged" not in text
    assert cluster.history() == [("1.0.0", "Partial")]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interruption_is_no_success_and_frees_the_lease(cluster, gated, number):
    run = cluster.spawn(gated)
    run.blocked("ledger")
    run.process.send_signal(number)
    assert run.wait(1).ending["result"] == "interrupted"
    assert run.stderr.startswith("error: interrupted after ")
    assert cluster.history() == [("1.0.0", "Partial")]
    assert cluster.get(LEASE)["spec"]["holderIdentity"] == ""


def test_a_terminal_shows_what_is_awaited_and_why(cluster, gated):
    reader, terminal = pty.openpty()
    command = [*CVO, "apply", "--kubeconfig", cluster.kubeconfig, "--payload", gated, "--timeout", "60s"]
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "120", "LINES": "30"}
    with subprocess.Popen(command, stderr=terminal, stdout=subprocess.DEVNULL, env=environment) as process:
        os.close(terminal)
        screen = b""
        while b"forged" not in screen:
            screen += os.read(reader, 65536)
        cluster.report("ledger", "1.0.0")
        with pytest.raises(OSError, match="Input/output"):  # How a terminal says that the process has gone.
            while True:
                screen += os.read(reader, 65536)
    os.close(reader)
    text = re.sub(r"\x1b\[[0-9;]*m", "", screen.decode())
    assert process.returncode == 0
    assert re.search(r"ledger 0/2 +waiting on ledger for \d", text)
    assert "Available=False Test: [bold]x\\x1b[2J" in text
    assert re.search(r"✓ level 10 +2/2", text)


def test_a_bad_payload_exits_2_with_nothing_written(cluster, ns, tmp_path):
    files = {"1.json": json.dumps(config_map("good", ns)), "2.yaml": "kind: [\n", "3.yaml": "\n\nkind: A\n"}
    result = cluster.cvo("apply", "--payload", write_files(tmp_path, files))
    assert result.returncode == 2
    assert re.findall(r"^  (\S+): ", result.stderr, re.MULTILINE) == ["2.yaml:1", "3.yaml:3", "3.yaml:3"]
    assert not any(map(cluster.get, (config_map("good", ns), CLUSTER_VERSION, LEASE)))


def test_a_refusal_exits_3(cluster, ns):
    files = {"10_a": config_map("c", ns)}
    cluster.roll("2.0.0", files)
    run = cluster.spawn(cluster.release("1.0.0", files)).wait(3)
    assert (run.events[-1]["event"], run.events[-1]["exitCode"]) == ("Error", 3)
    assert "--force" in run.stderr


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ([], "no cluster is configured"),
        (["--timeout", "10"], "--timeout: '10' is not a duration"),
        (["--capabilities", "Biuld"], "Biuld, which is not a capability"),
        (["--payload", "absent"], "the payload absent does not exist"),
    ],
)
def test_bad_arguments_exit_2(tmp_path, flags, words):
    payload = write_files(tmp_path, {"1.json": json.dumps(config_map("c"))})
    environment = {"KUBECONFIG": str(tmp_path / "none")}
    source = [] if "--payload" in flags else ["--payload", payload]
    result = cvo("apply", *source, *flags, env=environment, cwd=tmp_path)
    assert (result.returncode, words in result.stderr, "Traceback" in result.stderr) == (2, True, False)


def test_a_payload_that_cannot_be_loaded_is_an_event_too(tmp_path):
    result = cvo("apply", "--payload", write_files(tmp_path, {"a.yaml": "kind: ["}), "-o", "json")
    event = json.loads(result.stdout)
    assert (result.returncode, event["event"], event["exitCode"]) == (2, "Error", 2)
    assert "a.yaml" in event["message"]
