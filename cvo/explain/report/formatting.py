"""Times, counts and tables, as the page writes them."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

from cvo.explain.report.html_tags import Content, Markup, tag
from cvo.times import format_duration


def duration(seconds: float) -> str:
    return f"{max(round(seconds * 1000), 0)}ms" if seconds < 0.9995 else format_duration(seconds)


def between(start: datetime, end: datetime) -> str:
    return duration((end - start).total_seconds())


def elapsed(seconds: float) -> str:
    """Exact, since the ticks that follow a fold of hours are only seconds apart."""
    rest, parts = round(seconds, 2), []
    for unit, size in (("d", 86400), ("h", 3600), ("m", 60), ("s", 0)):
        count, rest = divmod(rest, size) if size else (round(rest, 2), 0)
        parts += [f"{count:g}{unit}"] if count else []
    return "".join(parts) or "0"


def date(time: datetime) -> str:
    return f"{time.astimezone(UTC):%Y-%m-%d %H:%M:%S}"


def clock(time: datetime, day: datetime) -> str:
    """The date is left out where it is that of `day`."""
    return date(time).removeprefix(date(day)[:11])


def table(name: str, headings: Sequence[str], rows: Iterable[Sequence[Content]]) -> Markup:
    """Each cell carries its heading, which it shows where a narrow screen stacks the cells."""
    body = (
        tag("tr", (tag("td", cell, data_label=label) for label, cell in zip(headings, row, strict=True)))
        for row in rows
    )
    head = tag("tr", (tag("th", heading, scope="col") for heading in headings))
    return tag(f"table.{name}", tag("thead", head), tag("tbody", body))


def note(*content: Content) -> Markup:
    return tag("p.note", content)
