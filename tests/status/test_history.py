from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cvo.status.history import prune, record

NOW = datetime(2030, 1, 1, tzinfo=UTC)


def entry(version, state="Completed", image=None):
    return {"version": version, "state": state, "image": image or f"image:{version}", "completionTime": None}


def recorded(history, version, image, completed=False):
    return record(history, version, image, completed=completed, risks="", now=NOW)


def test_a_head_with_no_version_has_it_filled_in():
    assert [e["version"] for e in recorded([entry("", image="i")], "4.30.2", "i")] == ["4.30.2"]


def test_the_same_version_from_another_image_is_a_new_entry():
    assert [e["image"] for e in recorded([entry("4.30.2", image="a")], "4.30.2", "b")] == ["b", "a"]


def test_an_abandoned_target_stays_partial_and_is_closed():
    head, abandoned = recorded([entry("4.30.5", "Partial")], "4.30.6", "i")
    assert (head["state"], head["completionTime"]) == ("Partial", None)
    assert (abandoned["state"], abandoned["completionTime"]) == ("Partial", "2030-01-01T00:00:00Z")


def test_completion_is_timed_once():
    done = entry("1.0.0") | {"completionTime": "earlier"}
    assert recorded([done], "1.0.0", "image:1.0.0", completed=True) == [done]


def minors(changes, count=101):
    return [changes.get(index) or entry(f"4.{200 - index}.0") for index in range(count)]


@pytest.mark.parametrize(
    ("history", "gone"),
    [
        (minors({}, 100), []),
        (minors({}), [99]),
        (minors({95: entry("4.105.0", "Partial")}), [95]),
        (minors({59: entry("4.7.4"), 60: entry("4.7.2", "Partial"), 61: entry("4.7.1")}), [60]),
        ([entry(f"4.7.{200 - i}", "Partial" if i == 2 else "Completed") for i in range(101)], [99]),
    ],
)
def test_pruning_drops_the_least_telling_entry(history, gone):
    assert prune(history) == [item for index, item in enumerate(history) if index not in gone]


@given(st.lists(st.tuples(st.integers(0, 6), st.integers(0, 3), st.booleans()), min_size=95, max_size=106))
def test_pruning_keeps_the_newest_the_install_and_the_last_completed(rows):
    history = [
        entry(f"4.{minor}.{patch}", "Completed" if done else "Partial", image=f"image:{index}")
        for index, (minor, patch, done) in enumerate(rows)
    ]
    kept = prune(history)
    assert len(kept) == min(len(history), 100)
    assert kept == [item for item in history if item in kept]
    completed = [item for item in history if item["state"] == "Completed"]
    assert all(item in kept for item in (*history[:5], history[-1], *completed[:1]))
