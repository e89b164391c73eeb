"""Where a rollback goes."""

from types import SimpleNamespace

import pytest

from cvo.engine.rollback.target import choose
from cvo.errors import UsageError
from cvo.plan.model import Rollback
from cvo.state.payloads.index import KEPT, IndexEntry, with_entry
from cvo.status import history
from cvo.status.observed_state import ClusterState


def entries(text):
    """Oldest first. `?` marks a release that did not complete, and `<` a rollback."""
    return [
        {
            "version": (version := word.strip("<?")),
            "image": f"image:{version}",
            "state": "Partial" if "?" in word else "Completed",
            "acceptedRisks": "Rolled back from somewhere" * ("<" in word),
        }
        for word in reversed(text.split())
    ]


def stored(version, release_id=None, **fields):
    release_id = release_id or version
    return IndexEntry(version, f"image:{version}", release_id, "", f"digest of {release_id}", 1, 0, **fields)


def destination(text, to=None, index=None, plan=None, **options):
    found = entries(text)
    plan = plan or SimpleNamespace(release_id=found[0]["version"], rollback=None)
    index = [stored(version) for version in {each["version"] for each in found}] if index is None else index
    return choose(ClusterState({"status": {"history": found}}, plan), index, to, **options)


@pytest.mark.parametrize(
    ("text", "to", "wanted"),
    [
        ("1 2", None, "1"),
        ("1 2?", None, "1"),
        ("1 2? 3?", None, "1"),
        ("1 2 3", "1", "1"),
        ("1 2 3", "v1", "1"),
        ("1 2 3", "image:1", "1"),
        ("1 2? 3", "2", "2"),
        ("1 2 <1", None, "2"),
        ("0 1 2? <1", None, "0"),
        ("0 1 2 <1?", None, "1"),
        ("0 1 2 <1?", "1", "1"),
        ("0 1 2 <1?", "0", "0"),
        ("1 2 <1", "1", "1"),
    ],
)
def test_it_goes_to_the_last_other_release_that_completed_or_continues(text, to, wanted):
    assert destination(text, to).stored.version == wanted


def test_a_rollback_that_has_not_pruned_all_is_continued_as_it_began():
    begun = Rollback("2", "digest of 1", 7, unmanaged=("secret/a/b",))
    plan = SimpleNamespace(release_id="1", rollback=begun)
    assert destination("0 1 2 <1", plan=plan, has_ended=False).rollback == begun


def test_one_that_was_killed_before_the_journal_knew_of_it_still_knows_what_it_abandons():
    rollback = destination("1 2 <1?", plan=SimpleNamespace(release_id="2", rollback=None)).rollback
    assert (rollback.from_version, rollback.run_jobs) == ("2", False)


def test_only_the_jobs_of_a_release_that_never_completed_run():
    assert [destination("1 2? 3", to).rollback.run_jobs for to in "12"] == [False, True]


def test_new_contents_under_the_same_version_and_image_go_back_to_the_old_contents():
    index = [stored("1", "new"), stored("1", "old", completed=True), stored("0", completed=True)]
    plan = SimpleNamespace(release_id="new", rollback=None)
    assert destination("0 1", index=index, plan=plan).stored.release_id == "old"
    assert destination("0 1 2?", index=index).stored.release_id == "old"


@pytest.mark.parametrize(
    ("text", "to", "index", "problem", "advice"),
    [
        ("1", None, None, "no release other than 1 has completed", "The history has no other"),
        ("1? 2?", None, None, "no release other than 2", "--to: 1 (never completed)."),
        ("1 2", "2", None, "2 is the cluster's release already", "--to: 1."),
        ("1 2? 3", "9", [stored("2")], '"9" is not in the history', "2 (never completed), 1 (not stored)"),
        ("1 2?", None, [], "no stored payload of 1: an earlier cvo stored none", "cvo apply --payload"),
    ],
)
def test_with_nowhere_to_go_it_says_what_there_is(text, to, index, problem, advice):
    with pytest.raises(UsageError) as raised:
        destination(text, to, index)
    assert problem in str(raised.value)
    assert advice in raised.value.advice


@pytest.mark.parametrize(
    ("text", "wanted"),
    [("1 2 1", ""), ("1 2? <1", "2"), ("1 2 3? <1 4", "23"), ("1 2? <1 2", ""), ("1 2 <1 <2", "1")],
)
def test_a_version_is_abandoned_until_the_cluster_has_it_again(text, wanted):
    assert {each["version"] for each in history.abandoned(entries(text))} == set(wanted)


def test_with_no_versions_the_image_tells_what_is_abandoned():
    found = [each | {"version": "0.0.0"} for each in entries("1 2 <1")]
    assert history.abandoned(found) == [found[1]]


def test_many_failed_updates_do_not_push_out_the_way_back():
    index = with_entry([], stored("good"), "")
    for number in range(2 * KEPT):
        index = with_entry(index, stored(f"bad-{number}"), "" if number else "good")
    assert [each.version for each in index] == [*(f"bad-{n}" for n in range(9, 4, -1)), "good"]
