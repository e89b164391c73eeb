"""The C rules: how an operator updates."""

from cvo.objects import condition
from cvo.testing.contract.operator_history import (
    Findings,
    OperatorHistory,
    Pass,
    Passed,
    Span,
    Violation,
    is_at,
    is_healthy,
    is_settled,
    quote,
    says,
    version,
)
from cvo.testing.timeline import Entry


def _arrival(story: OperatorHistory, update: Pass) -> Entry | None:
    """The write that first shows the new versions, where the update changes them."""
    if is_at(story.state_at(update.start), update.expected):
        return None
    return next((write for write in story.writes_in(update.span) if is_at(write, update.expected)), None)


def _clock_start(story: OperatorHistory, reached: Entry, until: Entry) -> Entry:
    """The time for which the test held an operator back is not its own."""
    return [reached, *story.within(Span(reached, until), "release")][-1]


def _steady(story: OperatorHistory, name: str, usual: str) -> Findings:
    for update in story.passes("update"):
        if update.reached and any(says(state, name) == usual for state in story.states_in(update.span)):
            yield Passed()
        for turn in story.turns(update.span, name, usual):
            seconds = story.lasted(turn, name, usual)
            short = seconds is not None and seconds < story.thresholds.blip
            length = "from then on" if seconds is None else f"for {seconds:.1f}s"
            yield Violation(
                f"It reported {quote(turn, name)}, {length}", (story.previous(turn), turn), blip=short
            )


def stays_available(story: OperatorHistory) -> Findings:
    return _steady(story, "Available", "True")


def stays_undegraded(story: OperatorHistory) -> Findings:
    return _steady(story, "Degraded", "False")


def reports_progress(story: OperatorHistory) -> Findings:
    for update in story.passes("update"):
        arrival = _arrival(story, update)
        if any(says(write, "Progressing") == "True" for write in story.writes_in(update.span)):
            yield Passed()
        elif update.reached and (until := arrival or (update.end if update.stuck else None)):
            held = [e for e in story.within(update.span, "held") if e.name in story.operands]
            if (
                held
                or until.time - _clock_start(story, update.reached, until).time >= story.thresholds.excuse
            ):
                yield Violation("It never reported Progressing=True", (update.reached, *held[:1], until))


def old_version_stays(story: OperatorHistory) -> Findings:
    for update in story.passes("update"):
        if (arrival := _arrival(story, update)) and story.old_operand_pods(update, update.start):
            old = story.old_operand_pods(update, arrival)
            text = f"It reported {version(arrival)} while old operand pods still ran"
            yield Violation(text, (*old[:3], arrival)) if old else Passed()


def finishes_in_time(story: OperatorHistory) -> Findings:
    limit = story.thresholds.finish_for(story.name)
    for update in story.passes("update"):
        if update.reached and (arrival := _arrival(story, update)):
            start = _clock_start(story, update.reached, arrival)
            seconds = arrival.time - start.time
            late = Violation(f"It took {seconds:.0f}s, and may take {limit:g}s", (start, arrival))
            yield late if seconds > limit else Passed()
        elif update.end and update.stuck and not is_at(last := story.state_at(update.end), update.expected):
            text = f"It was still at {version(last)} when its time was up: {quote(last, 'Progressing')}"
            yield Violation(
                text, (update.reached, *story.pods(update.end, story.own_workloads), last, update.end)
            )


def ends_healthy(story: OperatorHistory) -> Findings:
    for update in story.passes("update"):
        if update.end and (update.completed or update.stuck):
            last = story.state_at(update.end)
            if is_at(last, update.expected) and is_healthy(last):
                yield Passed()
            else:
                text = f"It ended at {version(last)}: {quote(last, 'Available')}; {quote(last, 'Degraded')}"
                yield Violation(text, (last, update.end))


def settles(story: OperatorHistory) -> Findings:
    for update in story.passes("update"):
        if update.end and update.completed:
            last = story.state_at(update.span.end)
            if is_settled(last):
                yield Passed()
            else:
                yield from story.overdue(
                    update.end, update.span, Violation("It did not come to rest", (update.end, last))
                )


def reboots_are_not_progress(story: OperatorHistory) -> Findings:
    for span in story.quiet_episodes("replace-operand-pod"):
        yield Passed() if isinstance(span, Span) else span
        for turn in story.turns(span, "Progressing", "False") if isinstance(span, Span) else ():
            yield Violation(
                f"Losing a pod made it report {quote(turn, 'Progressing')}", (story.previous(turn), turn)
            )


def names_the_target(story: OperatorHistory) -> Findings:
    for update in story.passes("update"):
        target = update.expected.get("operator", "")
        if moving := [
            write for write in story.writes_in(update.span) if says(write, "Progressing") == "True"
        ]:
            named = any(
                target in (condition(write.data, "Progressing").get("message") or "") for write in moving
            )
            yield Passed() if named else Violation(f"No Progressing message names {target}", (moving[0],))


def bears_skew(story: OperatorHistory) -> Findings:
    for update in story.passes("update"):
        plans = update.start.data["operators"]
        for hold in (e for e in story.within(update.span, "held") if e.name.startswith("level/")):
            span, states = story.until_next(hold, "chain", "end"), story.at(hold, "operator")
            moved = {is_at(states.get(name), plan["versions"]) for name, plan in plans.items()}
            if len(moved) < 2 or span.end.time - hold.time < story.thresholds.hold:
                continue
            yield Passed()
            for name, usual in (("Available", "True"), ("Degraded", "False")):
                for turn in story.turns(span, name, usual):
                    yield Violation(f"Between run levels it reported {quote(turn, name)}", (hold, turn))


def never_goes_back(story: OperatorHistory) -> Findings:
    for update in story.passes("update"):
        span, old = story.until_next(update.start, "pass"), version(story.state_at(update.start))
        if arrival := _arrival(story, update):
            yield Passed()
            for write in story.writes_in(Span(arrival, span.end)):
                if version(write) == old != version(arrival) == version(story.previous(write)):
                    text = f"Its version reached {version(arrival)} and went back to {old}"
                    yield Violation(text, (*story.pods(write, story.own_workloads), arrival, write))
        for ref, before in story.at(update.start, "workload").items():
            changes = story.within(update.span, "workload", ref) if ref in story.operands else []
            back = [entry.data["template"] == before.data["template"] for entry in changes]
            if False in back and True in back[(left := back.index(False)) :]:
                undone = changes[back.index(True, left)]
                evidence = (*story.pods(undone, story.own_workloads), changes[left], undone)
                yield Violation(f"Its operand {ref} was updated, and went back to its old template", evidence)


def clears_stale_conditions(story: OperatorHistory) -> Findings:
    for plant, _ in story.episodes("plant-condition"):
        what = plant.data["condition"]
        rest = Span(plant, story.last)
        cleared = next(
            (e for e in story.within(rest, "cleared", story.name) if e.data["condition"] == what), None
        )
        updates = [update for update in story.passes("update") if update.reached]
        coming = [u for u in updates if u.end is None or story.position(u.end) > story.position(plant)]
        update = next(iter(coming or updates[-1:]), None)
        if update is None or update.reached is None:
            continue
        if cleared:
            if story.position(cleared) > story.position(update.reached):  # Otherwise the old version did it.
                yield Passed()
        elif update.end:
            breach = Violation(
                f"The planted condition {what} was never cleared", (plant, story.state_at(story.last))
            )
            since = max(plant, update.end, key=story.position)
            yield from [breach] if coming and update.stuck else story.overdue(since, rest, breach)


def needs_no_later_level(story: OperatorHistory) -> Findings:
    for update in story.passes("update"):
        own = update.start.data["operators"][story.name]
        later = [e for e in story.within(update.span, "chain") if e.name in own["later"]]
        if later and _arrival(story, update):
            yield Passed()
        forced = story.until_next(update.start, "pass").end
        if update.end and update.stuck and (forced.kind, forced.name) == ("pass", "forced"):
            span, blocked = story.until_next(forced, "pass"), story.state_at(update.end)
            opened = [e for e in story.within(span, "chain") if e.name in own["later"]]
            writes = story.writes_in(Span(opened[0], span.end)) if opened else []
            if cured := next((w for w in writes if is_healthy(w) and is_at(w, update.expected)), None):
                suppliers = [e for e in opened if story.position(e) < story.position(cured)]
                text = (
                    f"It held up the update, and recovered only once {suppliers[-1].name} was forced to run"
                )
                yield Violation(text, (blocked, update.end, suppliers[-1], cured))
