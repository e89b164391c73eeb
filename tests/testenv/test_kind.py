"""`cvo cluster` with the kind provider."""

import json
import os
import signal
import subprocess
import tarfile
from pathlib import Path

import pytest
import requests

from cvo.testenv import kind
from cvo.testenv.statedir import ClusterSettings, StateDir
from tests.support.clusters import Cluster
from tests.support.examples import EXAMPLES, build_images
from tests.support.manifests import deployment, manifest, operator
from tests.support.processes import command_lines
from tests.support.runs import cvo
from tests.support.waiting import eventually

DOCKER = "echo Docker version 28.2.2, build e6534b4"
PODMAN = "echo podman version 4.3.1"
NERDCTL = "echo nerdctl version 2.0.0"


def write_programs(folder, programs):
    for program, script in programs.items():
        (folder / program).write_text(f"#!/bin/sh\n{script}\n")
        (folder / program).chmod(0o755)


@pytest.mark.parametrize(
    ("programs", "words"),
    [
        ({}, "kind is not on PATH"),
        ({"kind": ""}, "there is no docker or nerdctl or finch or podman on PATH"),
        (
            {"kind": "", "docker": f'{DOCKER}; [ "$1" = -v ] || {{ echo no daemon >&2; exit 1; }}'},
            "no daemon",
        ),
    ],
)
def test_what_is_missing_is_named(tmp_path, programs, words):
    write_programs(tmp_path, programs)
    environment = {"PATH": str(tmp_path), "XDG_STATE_HOME": str(tmp_path), "KIND_EXPERIMENTAL_PROVIDER": ""}
    result = cvo("cluster", "up", "--provider", "kind", env=environment)
    assert (result.returncode, words in result.stderr, "--provider local" in result.stderr) == (2, True, True)


@pytest.mark.parametrize(
    ("programs", "chosen", "engine"),
    [
        ({"podman": PODMAN, "nerdctl": NERDCTL, "docker": DOCKER}, "", "docker"),
        ({"podman": PODMAN, "nerdctl": NERDCTL}, "", "nerdctl"),
        ({"podman": PODMAN, "finch": "echo finch version v1.0.0"}, "", "finch"),
        ({"podman": PODMAN, "docker": PODMAN}, "", "podman"),
        ({"podman": PODMAN, "docker": "exit 1"}, "", "podman"),
        ({"podman": PODMAN, "docker": DOCKER}, "podman", "podman"),
        ({"podman": PODMAN, "docker": DOCKER, "other": ""}, "other", "docker"),
    ],
)
def test_the_engine_is_the_one_that_kind_chooses(tmp_path, monkeypatch, programs, chosen, engine):
    write_programs(tmp_path, {"kind": "", **programs})
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("KIND_EXPERIMENTAL_PROVIDER", chosen)
    assert kind.find_engine() == engine


@pytest.mark.parametrize(
    ("image", "saved", "wanted"),
    [
        ("app:dev", "localhost/app:dev", "docker.io/library/app:dev"),
        ("team/app", "localhost/team/app:latest", "docker.io/team/app:latest"),
        ("localhost/app:dev", "localhost/app:dev", None),
        ("example.invalid:5000/app", "example.invalid:5000/app:latest", None),
        ("app:dev", "docker.io/library/app:dev", None),
    ],
)
def test_a_short_name_means_on_the_node_what_it_means_in_a_pod(image, saved, wanted):
    assert kind.names_for_pods([image], [saved]) == ({saved: wanted} if wanted else {})


def test_with_podman_alone_images_are_saved_and_loaded_as_an_archive(tmp_path):
    (tmp_path / "manifest.json").write_text('[{"RepoTags": ["localhost/app:dev", "example.invalid/b:1"]}]')
    with tarfile.open(tmp_path / "saved.tar", "w") as tar:
        tar.add(tmp_path / "manifest.json", "manifest.json")
    note = f'echo "${{0##*/}} $*" >> {tmp_path}/calls'
    save = f'/bin/cp {tmp_path}/saved.tar "${{3#--output=}}"'
    nodes = "echo cvo-default-external-load-balancer cvo-default-worker"
    scripts = {
        "podman": f"case $1 in -v) {PODMAN};; save) {note}; {save};; exec) {note};; esac",
        "kind": f'case $1 in get) {nodes};; load) {note}; test -s "$4";; esac',
    }
    write_programs(tmp_path, scripts)
    (folder := tmp_path / "cvo/clusters/default").mkdir(parents=True)
    StateDir(folder).save(ClusterSettings(kind_name="cvo-default"))

    environment = {"PATH": str(tmp_path), "XDG_STATE_HOME": str(tmp_path), "KIND_EXPERIMENTAL_PROVIDER": ""}
    result = cvo("cluster", "load", "app:dev", "example.invalid/b:1", env=environment)
    assert result.returncode == 0, result.stderr
    saved, loaded, tagged = (tmp_path / "calls").read_text().splitlines()
    archive = Path(loaded.split()[-1])
    assert saved == f"podman save --multi-image-archive --output={archive} -- app:dev example.invalid/b:1"
    assert loaded == f"kind load image-archive --name=cvo-default {archive}"
    assert tagged.startswith("podman exec cvo-default-worker ctr ")
    assert tagged.endswith(" localhost/app:dev docker.io/library/app:dev")
    assert not archive.parent.exists()


@pytest.mark.parametrize("flags", [["--load", "a"], ["--provider", "kind", "--run", "a=sh"]])
def test_a_flag_of_the_other_provider_is_an_error(flags):
    result = cvo("cluster", "up", *flags)
    assert (result.returncode, f"{flags[-2]} is for" in result.stderr) == (2, True)


def load_as_podman_does(image, cluster_name):
    """Whatever the engine. Returns the short name that the image has on the node."""
    engine, names = kind.find_engine(), [f"{cluster_name}:1", f"localhost/{cluster_name}:1"]
    for name in names:
        subprocess.run([engine, "tag", image, name], check=True)
    kind.load_by_archive(engine, f"cvo-{cluster_name}", names)
    subprocess.run([engine, "rmi", *names], capture_output=True)
    return names[0]


@pytest.mark.kind
def test_up_load_and_down(tmp_path):
    name, images = f"cli-{os.getpid()}", build_images()
    (tmp_path / "mine").write_text("# my own\n")
    environment = {"XDG_STATE_HOME": str(tmp_path), "KUBECONFIG": str(tmp_path / "mine")}

    def command(*args):
        return cvo("cluster", *args, "--name", name, env=environment)

    up = ("up", "--provider", "kind", "-o", "json")
    assert "has no image absent.invalid/a" in command(*up, "--load", "absent.invalid/a").stderr
    try:
        result = command(*up, "--simulate-operators", "--kubernetes", "1.34")
        assert result.returncode == 0, result.stderr
        assert command(*up).returncode == 2
        assert command("load", *images).returncode == 0
        cluster = Cluster(Path(json.loads(result.stdout)["kubeconfig"]), tmp_path)
        serve = ["python3", "/app/operand.py", "serve", "1"]
        app = deployment("app", "default", images[-1], command=serve)
        archived = deployment("archived", "default", load_as_podman_does(images[-1], name), command=serve)
        cluster.roll("1.0.0", {"10_app": [app, archived, operator("app", "1.0.0")]})
    finally:
        assert command("down").returncode == 0
    assert not kind.exists(f"cvo-{name}")
    assert (tmp_path / "mine").read_text() == "# my own\n"


@pytest.mark.kind
def test_the_audit_log_has_an_operator_in_kube_system_and_no_built_in_controller(shared_kind):
    cluster, account = shared_kind, manifest("v1", "ServiceAccount", "audited-controller", "kube-system")
    user = "system:serviceaccount:kube-system:audited-controller"
    token = cluster.token("audited-controller", "kube-system")

    def logged():
        return {entry["user"]["username"]: entry for entry in cluster.audit()}

    with requests.Session() as session:
        session.trust_env, session.verify = False, str(cluster.folder.path.parent / "certificate-authority")
        session.get(f"{cluster.server}/api/v1/pods", headers={"Authorization": f"Bearer {token}"}, timeout=60)
    assert eventually(lambda: logged().get(user))["responseStatus"]["code"] == 403
    assert [name for name in logged() if ":kube-system:" in name] == [user]
    assert {path.stat().st_uid for path in cluster.folder.path.rglob("*")} == {os.getuid()}
    cluster.delete(account)


@pytest.mark.kind
@pytest.mark.skipif(
    "offline" not in os.environ.get("CVO_EXAMPLE_BASE", ""), reason="not under hack/with-kind"
)
@pytest.mark.parametrize("ending", ["failure", signal.SIGINT, signal.SIGKILL])
def test_with_kind_leaves_nothing_however_it_ends(ending):
    marker = f"marker-{os.getpid()}"
    script = f"""docker run -d "$CVO_EXAMPLE_BASE" python3 -c 'import time; time.sleep(600) # {marker}' >&2
        dirname "$DOCKER_CONFIG"; read; exit 7"""
    command = [EXAMPLES.parent / "hack" / "with-kind", "--engine-only", "bash", "-ec", script]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        scratch = Path(process.stdout.readline().strip())

        def remains():
            cgroups = [path for path, *_ in os.walk("/sys/fs/cgroup") if scratch.name in path]
            return [
                scratch.exists(),
                bool(cgroups),
                marker in command_lines(),
                scratch.name in command_lines(),
            ]

        assert all(remains())
        if ending == "failure":
            process.communicate("\n")
        else:
            process.send_signal(ending)
        assert process.wait() == {"failure": 7, signal.SIGINT: 130, signal.SIGKILL: -9}[ending]
        if ending == signal.SIGKILL:
            eventually(lambda: not any(remains()))
        assert not any(remains())
