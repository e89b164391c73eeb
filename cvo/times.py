"""Times and durations, as Kubernetes and people write them."""

import re
from datetime import UTC, datetime

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}
_TERM = r"(\d+(?:\.\d+)?)(ms|s|m|h)"


def now() -> datetime:
    return datetime.now(UTC)


def timestamp(moment: datetime, precision: str = "seconds") -> str:
    return moment.astimezone(UTC).isoformat(timespec=precision).replace("+00:00", "Z")


def parse_timestamp(text: str) -> datetime:
    return datetime.fromisoformat(text)


def parse_duration(text: str) -> float:
    """The seconds in `90s`, `10m` or `1h30m`."""
    if text != "0" and not re.fullmatch(f"(?:{_TERM})+", text):
        raise ValueError(f"{text!r} is not a duration; write it like 90s, 10m or 1h30m")
    return sum(float(number) * _SECONDS[unit] for number, unit in re.findall(_TERM, text))


def format_whole_seconds(seconds: float) -> str:
    """For the time between two of Kubernetes's timestamps, which have no fraction."""
    return format_duration(int(seconds)).replace(".0s", "s")


def format_duration(seconds: float) -> str:
    if seconds < 10:
        return f"{max(seconds, 0):.1f}s"
    minutes, rest = divmod(int(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    if hours >= 48:
        return f"{hours // 24}d"
    if hours:
        return f"{hours}h{minutes:02}m"
    return f"{minutes}m{rest:02}s" if minutes else f"{rest}s"
