import pytest

from cvo.times import format_duration, parse_duration


@pytest.mark.parametrize(
    ("text", "seconds"), [("0", 0), ("90s", 90), ("1h30m", 5400), ("1.5m", 90), ("20ms", 0.02)]
)
def test_durations_are_read(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize("text", ["", "10", "-1s", "1d", "s", "1m 1s"])
def test_other_text_is_not_a_duration(text):
    with pytest.raises(ValueError, match="90s"):
        parse_duration(text)


@pytest.mark.parametrize(
    ("seconds", "text"), [(0.24, "0.2s"), (59, "59s"), (61, "1m01s"), (3660, "1h01m"), (2e5, "2d")]
)
def test_durations_are_written(seconds, text):
    assert format_duration(seconds) == text
