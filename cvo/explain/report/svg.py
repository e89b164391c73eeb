"""The parts that both charts are drawn from. Places are SVG attributes, so the page needs no inline style."""

from collections.abc import Iterable
from datetime import datetime

from cvo.explain.report.formatting import duration, elapsed
from cvo.explain.report.html_tags import Content, Markup, tag
from cvo.explain.report.time_axis import Axis

_THINNEST = 0.3
_SIGNS = {
    **dict.fromkeys(("done", "available"), "✓"),
    **dict.fromkeys(("blocked", "unhealthy", "unavailable"), "✕"),
    **dict.fromkeys(("waiting", "applying", "progressing"), "…"),
    "degraded": "!",
    "queued": "○",
}


def patterns() -> Markup:
    """So that no state is told by its colour alone."""
    fills = (
        tag(
            "pattern",
            tag("rect.ground", width=6, height=6),
            tag("rect.stripe", width=stripe, height=6),
            id=f"{name}-fill",
            width=6,
            height=6,
            patternUnits="userSpaceOnUse",
            patternTransform=f"rotate({angle})",
        )
        for name, angle, stripe in (("blocked", 45, 2), ("outage", -45, 1), ("skipped", 0, 1))
    )
    return tag("svg.patterns", tag("defs", fills), aria_hidden="true")


def bar(axis: Axis, kind: str, start: datetime, end: datetime, title: str = "") -> Markup:
    left = min(axis.place(start), 100 - _THINNEST)
    return _box(kind, left, max(axis.place(end) - left, _THINNEST), tag("title", title) if title else None)


def rule(kind: str, place: float, title: str = "") -> Markup:
    x = _percent(place)
    return tag(f"line.{kind}", tag("title", title) if title else None, x1=x, x2=x, y1=0, y2="100%")


def track(*shapes: Content) -> Markup:
    """The text of its row says all that it shows."""
    return tag("svg.track", shapes, aria_hidden="true")


def status(state: str, text: str = "") -> Markup:
    sign = tag("span.sign", _SIGNS.get(state, "-"), aria_hidden="true")
    return tag(f"span.status.is-{state}", sign, text or state)


def legend(kinds: Iterable[tuple[str, str]]) -> Markup:
    def sample(kind: str) -> Markup:
        return track(rule(kind, 50) if kind in ("restart", "version") else _box(kind, 0, 100))

    return tag("ul.legend", (tag("li", sample(kind), label) for kind, label in kinds))


def chart(axis: Axis, heading: str, rows: Content, marks: Content = None) -> Markup:
    """`marks` lie behind all rows."""
    ticks, folds = list(axis.ticks()), [stretch for stretch in axis.stretches if stretch.folded]
    bands = [_box("fold", fold.left, fold.right - fold.left) for fold in folds]
    labels = [tag("text.tick", elapsed(seconds), x=_percent(place), y=29) for place, seconds in ticks]
    lengths = (
        tag("text.length", duration(fold.seconds), x=_percent((fold.left + fold.right) / 2), y=14)
        for fold in folds
    )
    ruler = tag("div.ruler", tag("span", heading), tag("svg", bands, tag("g", labels), lengths))
    grid = tag("svg", bands, (rule("grid", place) for place, _ in ticks), marks, aria_hidden="true")
    return tag("div.chart", ruler, tag("div.rows", tag("div.backdrop", grid), rows))


def fold_legend(axis: Axis) -> list[tuple[str, str]]:
    return [("fold", "folded time")] if any(stretch.folded for stretch in axis.stretches) else []


def _box(kind: str, left: float, width: float, title: Markup | None = None) -> Markup:
    if kind in ("fold", "outage"):
        y, height = "0", "100%"
    else:
        y, height = {"critical": ("18", "2"), "available": ("9", "3")}.get(kind, ("5", "11"))
    return tag(f"rect.{kind}", title, x=_percent(left), width=_percent(width), y=y, height=height)


def _percent(place: float) -> str:
    return f"{place:.2f}%"
