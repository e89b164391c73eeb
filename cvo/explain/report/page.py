"""The whole page: what is wrong first, then the rollout, the operators and the past."""

import base64
import hashlib
from collections.abc import Iterator
from datetime import datetime
from importlib.resources import files

from cvo import __version__
from cvo.explain.detector_context import Analysis, Finding
from cvo.explain.overview_text import headline, overview
from cvo.explain.report import svg
from cvo.explain.report.formatting import between, date, note, table
from cvo.explain.report.gantt import Gantt
from cvo.explain.report.html_tags import Content, Markup, tag
from cvo.explain.report.operator_chart import operators
from cvo.explain.report.task_spans import read_schedule
from cvo.explain.run_detectors import diagnose
from cvo.explain.snapshot import Snapshot, parse_time
from cvo.objects import explanation, mappings
from cvo.state import release_notes
from cvo.state.pauses import paused_periods
from cvo.state.timeline import EndRecord
from cvo.text import counted

_MOST_PAUSES = 20


def render(snapshot: Snapshot) -> str:
    analysis = Analysis(snapshot)
    findings = diagnose(analysis)
    sections = dict(_sections(analysis, findings))
    body = (
        tag("section", tag("h2", title), content, id=_anchor(title)) for title, content in sections.items()
    )
    links = tag("nav", (tag("a", title, href=f"#{_anchor(title)}") for title in sections))
    name = "" if snapshot.ref.is_default else f"{snapshot.name}: "
    page = tag(
        "html",
        _head(f"{name}{headline(analysis).removesuffix('.')} · cvo report"),
        tag(
            "body",
            svg.patterns(),
            tag("header", _summary(analysis, findings), links),
            tag("main", body),
            tag("footer", f"Written by cvo {__version__}. All times are UTC."),
        ),
        lang="en",
    )
    return f"<!doctype html>\n{page.source}\n"


def _head(title: str) -> Markup:
    style = files(__package__).joinpath("style.css").read_text(encoding="utf-8")
    digest = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
    policy = f"default-src 'none'; style-src 'sha256-{digest}'; base-uri 'none'; form-action 'none'"
    return tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=policy),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", title),
        tag("style", Markup(style)),
    )


def _anchor(title: str) -> str:
    return title.lower().replace(" ", "-")


def _sections(analysis: Analysis, findings: list[Finding]) -> Iterator[tuple[str, Content]]:
    snapshot = analysis.snapshot
    if findings:
        yield "Findings", map(_finding, findings)
    if snapshot.gaps:
        warning = note("The findings may be incomplete without these.")
        yield "Could not read", (warning, tag("ul.gaps", (tag("li", gap) for gap in snapshot.gaps)))
    if schedule := read_schedule(analysis):
        gantt = Gantt(analysis, schedule)
        yield "Rollout", gantt.rollout()
        if schedule.all_spans:
            yield "Critical path", gantt.critical()
    else:
        yield "Rollout", _without_chart(analysis)
    yield "Operators", operators(analysis, schedule)
    if snapshot.history:
        yield "History", _history(snapshot)
    if periods := list(paused_periods(snapshot.timeline.records)):
        yield "Pauses", _pauses(analysis, periods)


def _summary(analysis: Analysis, findings: list[Finding]) -> Iterator[Content]:
    snapshot = analysis.snapshot
    yield tag("p.source", tag("b", "cvo report"), f" · {snapshot.context} · {date(snapshot.taken)} UTC")
    if findings:
        verdict = svg.status("blocked", counted(len(findings), "finding"))
    elif analysis.paused:
        verdict = svg.status("waiting", "Paused")
    elif analysis.complete:
        text = "Nothing is wrong in what could be read" if snapshot.gaps else "Nothing is wrong"
        verdict = svg.status("done", text)
    else:
        verdict = svg.status("waiting", "Nothing looks stuck")
    yield tag(
        "div.headline", tag("h1", headline(analysis)), verdict if findings or snapshot.history else None
    )
    if rows := [(label, str(text)) for label, text in overview(analysis) if text]:
        yield tag("dl", ((tag("dt", label) if label else None, tag("dd", text)) for label, text in rows))


def _finding(finding: Finding) -> Markup:
    parts = (text.partition("\n") for text in finding.evidence)
    evidence = (tag("li", first, tag("pre", rest) if rest else None) for first, _, rest in parts)
    pieces = finding.advice.split("`")
    if len(pieces) % 2 == 0:  # A stray one came from the cluster, so none can be trusted to mark a command.
        pieces = [finding.advice]
    advice = (tag("code", piece) if number % 2 else piece for number, piece in enumerate(pieces))
    return tag(
        "article.finding",
        tag("h3", tag("span.code", finding.code), " ", finding.summary),
        tag("ul", evidence),
        tag("p.advice", tag("b", "Try: "), advice) if finding.advice else None,
    )


def _without_chart(analysis: Analysis) -> Iterator[Content]:
    if not analysis.snapshot.history:
        yield note(
            "There is no rollout to draw. ",
            tag("code", analysis.snapshot.ref.command("apply --payload PATH")),
            " starts one.",
        )
    elif tasks := analysis.progress.tasks:
        yield note(f"The journal lists {counted(len(tasks), 'manifest')}, but has no times for them.")
    else:
        yield note(
            "The cluster has no journal of this release, so the ClusterVersion says all that is known."
        )
    rows = [
        (f"{c.get('type')}={c.get('status')}", _date(c.get("lastTransitionTime")), explanation(c))
        for c in mappings(analysis.snapshot.cluster_version, "status", "conditions")
    ]
    if rows:
        yield table("conditions", ("Condition", "Since", "Reason and message"), rows)


def _history(snapshot: Snapshot) -> Markup:
    rows = []
    remarks = release_notes.history_remarks(snapshot.cluster_version)
    for entry, remark in zip(snapshot.history, remarks, strict=True):
        began, ended = parse_time(entry.get("startedTime")), parse_time(entry.get("completionTime"))
        risks = (
            tag("small", f"Accepted risks: {text}") if (text := release_notes.other_risks(entry)) else None
        )
        rows.append(
            (
                str(entry.get("version") or ""),
                (str(entry.get("state") or ""), tag("small", remark) if remark else None),
                _date(began),
                _took(began, ended, snapshot.taken) if began else "",
                (str(entry.get("image") or ""), " (verified)" if entry.get("verified") else "", risks),
            )
        )
    return table("history", ("Version", "State", "Began", "Took", "Image"), rows)


def _pauses(analysis: Analysis, periods: list[tuple[datetime, datetime | None]]) -> Markup:
    snapshot, rows = analysis.snapshot, []
    levels = {r.time: r.level for r in snapshot.timeline.records if isinstance(r, EndRecord) and r.level}
    for began, ended in reversed(periods[-_MOST_PAUSES:]):
        took = _took(began, ended, snapshot.taken) if ended or analysis.paused else ""
        why = f"After level {levels[began]}" if began in levels else "By request"
        rows.append((why, date(began), date(ended) if ended else "", took))
    return table("pauses", ("Paused", "Began", "Resumed", "Took"), rows)


def _took(began: datetime, ended: datetime | None, now: datetime) -> str:
    return between(began, ended) if ended else f"{between(began, now)} so far"


def _date(text: object) -> str:
    return date(time) if (time := parse_time(text)) else ""
