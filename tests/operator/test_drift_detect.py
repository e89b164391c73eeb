"""The rule for fights."""

from cvo.operator.drift.detect import Backoff


def pauses(gaps):
    """For drift that comes that long after each repair."""
    streak, now, found = Backoff(), 0, []
    for gap in gaps:
        streak = streak.at(now := now + gap)
        found.append(streak.pause)
        streak = streak.extended(now := now + streak.pause, ())
    return found


def test_the_fifth_drift_in_a_row_starts_a_pause_that_doubles_up_to_five_minutes():
    assert pauses([0] * 15) == [0, 0, 0, 0, 1, 2, 4, 8, 16, 32, 64, 128, 256, 300, 300]


def test_a_slow_rival_is_a_rival_too():
    assert pauses([59] * 6) == [0, 0, 0, 0, 1, 2]


def test_a_calm_minute_forgives_all():
    assert pauses([0] * 6 + [60, 0]) == [0, 0, 0, 0, 1, 2, 0, 0]
