"""Matching lines: always a true diff, a small one for a small change, and with work that grows linearly."""

import json
import random

import pytest

from cvo.apply.match_lines import LineMatcher


def dashboard(order, shift=0):
    panels = [
        {
            "id": n,
            "title": f"Panel {n}",
            "type": "graph",
            "gridPos": {"h": 8, "w": 12, "x": 0, "y": at + shift},
        }
        | {"targets": [{"expr": f"rate(metric_{n % 7}[5m])", "refId": "A"}], "legend": {"show": True}}
        for at, n in enumerate(order)
    ]
    return json.dumps({"panels": panels}, indent=2).split("\n")


def changed_lines(old, new):
    """It also checks that the steps turn the old into the new."""
    steps, rebuilt = LineMatcher(old, new).get_opcodes(), []
    for tag, i, i_end, j, j_end in steps:
        rebuilt += old[i:i_end] if tag == "equal" else new[j:j_end]
    assert rebuilt == new
    assert [line for _, i, i_end, _, _ in steps for line in old[i:i_end]] == old
    return sum(i_end - i + j_end - j for tag, i, i_end, j, j_end in steps if tag != "equal")


@pytest.mark.parametrize("seed", range(60))
def test_a_few_edits_give_a_true_and_small_diff(seed):
    lots = random.Random(seed)
    old = dashboard(range(lots.choice((0, 1, 5, 80))))
    new, edits = list(old), lots.randint(0, 12)
    for _ in range(edits):
        at = lots.randrange(len(new) + 1)
        new[at : at + lots.randint(0, 1)] = lots.choice(([], ["new"], [lots.choice(old)]))
    assert changed_lines(old, new) <= 4 * edits


@pytest.mark.parametrize("seed", range(20))
def test_texts_of_few_distinct_lines_give_a_true_diff(seed):
    lots = random.Random(seed)
    old, new = (lots.choices("abc", k=lots.randint(200, 900)) for _ in range(2))
    assert changed_lines(old, new) < len(old) + len(new)


def test_two_distant_changes_among_repeated_lines_show_alone():
    old = ["x", "y"] * 2000
    new = ["changed" if at in (100, 3900) else line for at, line in enumerate(old)]
    assert changed_lines(old, new) <= 8


@pytest.mark.parametrize("move", ["down", "reversed", "shuffled"])
def test_work_grows_with_the_size_when_all_panels_move(move):
    class Line(str):
        """Counts what any matcher must do to tell lines apart."""

        looks = 0

        def __hash__(self):
            Line.looks += 1
            return super().__hash__()

    def work(panels):
        order = {
            "down": range(panels),
            "reversed": reversed(range(panels)),
            "shuffled": random.Random(1).sample(range(panels), panels),
        }[move]
        before = Line.looks
        changed_lines([*map(Line, dashboard(range(panels)))], [*map(Line, dashboard(order, shift=8))])
        return Line.looks - before

    assert work(1600) <= 6 * work(400)
