"""A Job's result belongs to one release, and is never guessed."""

import pytest

from cvo.errors import RefusedError
from cvo.objects import holds
from tests.support.manifests import CREATE_ONLY, RECREATE, config_map, job
from tests.support.waiting import eventually

EXPIRES = {"ttlSecondsAfterFinished": 0}


def uid(cluster, obj):
    return cluster.get(obj)["metadata"]["uid"]


def end_pod(cluster, ns, behaviour=None):
    """Of a Job that was left running."""
    pods = eventually(lambda: [pod for pod in cluster.pods(ns) if pod["status"]["phase"] == "Running"])
    cluster.simulate(pods[0], behaviour)


def test_a_failed_create_only_job_fails_every_run(cluster, ns):
    files = {"10_app": job("migrate", ns, simulate="crash", annotations=CREATE_ONLY)}
    for _ in range(2):
        assert "the Job failed" in cluster.fail("1.0.0", files)["message"]
    assert "the Job failed" in cluster.cvo("diff", "--payload", cluster.release("1.0.0", files)).stdout


def test_one_image_name_may_stand_for_two_releases(cluster, ns):
    def roll(version, annotations=None):
        files = {"10_app": job("migrate", ns, f"app.invalid/job:{version}", annotations=annotations)}
        return cluster.start(version, files, image="shop:latest")

    roll("1.2.0").wait()
    assert "immutable" in roll("1.2.1").wait("failed").ending["blocked"][0]["message"]
    assert roll("1.2.1", RECREATE).wait().changes == {"migrate": "recreated"}
    assert cluster.get(job("migrate", ns))["spec"]["template"]["spec"]["containers"][0]["image"].endswith(
        "1.2.1"
    )


def test_an_unchanged_job_runs_for_each_release_only_if_it_asks_to(cluster, ns):
    each, once = job("each", ns, annotations=RECREATE), job("once", ns)

    def files(value):
        return {"10_app": [config_map("input", ns, data={"value": value}), each, once]}

    assert not cluster.roll("1.0.0", files("a")).warnings
    before = uid(cluster, each), uid(cluster, once)
    diff = cluster.cvo("diff", "--payload", cluster.release("1.0.1", files("b")))
    run = cluster.roll("1.0.1", files("b"))
    assert run.changes == {"input": "configured", "each": "recreated"}
    assert (uid(cluster, each) == before[0], uid(cluster, once) == before[1]) == (False, True)
    assert "1 to recreate" in diff.stdout
    for text in (run.warnings, " ".join(diff.stderr.split())):
        assert f'job "{ns}/once" is in the cluster already, so it does not run for this release' in text
        assert f"{ns}/each" not in text
    again = cluster.roll("1.0.1", files("b"))
    assert (again.changes, again.warnings) == ({}, "")


def test_a_job_outlives_its_time_to_live_until_its_success_is_recorded(cluster, ns):
    migrate = job("migrate", ns, spec=EXPIRES, simulate="unready")
    run = cluster.start("1.0.0", {"10_app": migrate})
    run.blocked("migrate")
    run.stop()
    end_pod(cluster, ns)
    eventually(lambda: holds(cluster.get(migrate), "Complete"))
    assert "ttlSecondsAfterFinished" not in cluster.get(migrate)["spec"]
    assert not cluster.roll("1.0.0", {"10_app": migrate}).changes
    eventually(lambda: not cluster.get(migrate))
    assert not cluster.roll("1.0.0", {"10_app": migrate}).changes


def test_a_job_that_expired_unseen_runs_again_only_when_forced(cluster, ns):
    migrate = job("migrate", ns, spec=EXPIRES, simulate="unready")
    cluster.create(migrate)  # So its time to live is not cvo's to withhold.
    run = cluster.start("1.0.0", {"10_app": migrate})
    run.blocked("migrate")
    run.stop()
    end_pod(cluster, ns)
    eventually(lambda: not cluster.get(migrate))
    with pytest.raises(RefusedError, match="result unknown") as refusal:
        cluster.roll("1.0.0", {"10_app": migrate})
    assert "--force" in refusal.value.advice
    assert not cluster.get(migrate)
    forced = cluster.start("1.0.0", {"10_app": migrate}, force=True)
    end_pod(cluster, ns)
    assert "runs again" in forced.wait().warnings


def test_a_job_that_is_deleted_while_it_runs_does_not_run_again_in_silence(cluster, ns):
    migrate = job("migrate", ns, simulate="unready")
    run = cluster.start("1.0.0", {"10_app": migrate})
    run.blocked("migrate")
    cluster.delete(migrate)
    run.await_event("Warned", text="was not seen to succeed, so it runs again")


def test_apply_and_start_agree_on_a_job_that_fails_after_completion(cluster, ns):
    files = {"10_app": job("migrate", ns, simulate="unready")}
    resident = cluster.reside("1.0.0", files, wait_workloads=False).at_rest()
    end_pod(cluster, ns, "crash")
    assert cluster.await_condition("Failing", "the Job failed")["status"] == "True"
    resident.stop()
    assert "the Job failed" in cluster.fail("1.0.0", files, wait_workloads=False)["message"]
    cluster.reside("1.0.0", files, wait_workloads=False).blocked("migrate", "the Job failed")
    cluster.delete(files["10_app"])
    eventually(lambda: cluster.condition("Failing")["status"] == "False")
    assert cluster.get(files["10_app"])
