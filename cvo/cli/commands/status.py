"""`cvo status` and `cvo history`"""

import asyncio
import sys

import click

from cvo.cli import options
from cvo.cli.options import release_name
from cvo.cli.options.connection import connection_options
from cvo.cli.render.printing import object_json, print_json, print_table, print_warning
from cvo.cli.render.timeline import timeline_lines
from cvo.health.check_types import Blocker
from cvo.health.operators import absent
from cvo.kube.connection_config import ConnectionOptions
from cvo.objects import Json, condition, dig, explanation, holds, mappings, versions_of
from cvo.state import release_notes
from cvo.state.names import ReleaseRef
from cvo.state.read_status import StatusSummary, read_history, read_status, read_timeline
from cvo.status.paused_condition import stop_of
from cvo.status.release_health import no_release, unusual_conditions
from cvo.text import indented, one_line
from cvo.times import format_whole_seconds, now, parse_timestamp


@click.command()
@release_name.option
@connection_options
@options.output
def status(ref: ReleaseRef, connection: ConnectionOptions, output: options.Format) -> None:
    """Show the cluster's release and its operators. Exits 1 unless all is complete and healthy."""
    summary = asyncio.run(read_status(connection, print_warning, ref))
    if output is options.Format.JSON:
        print_json(_status_json(summary) | ({} if ref.is_default else {"name": ref.name}))
    else:
        _print_status(summary, ref)
    if not summary.healthy:
        sys.exit(1)


@click.command()
@click.option("--timeline", is_flag=True, help="Show instead what happened when, oldest first.")
@release_name.option
@connection_options
@options.output
def history(timeline: bool, ref: ReleaseRef, connection: ConnectionOptions, output: options.Format) -> None:
    """List the releases that the cluster has had, newest first."""
    if timeline:
        _print_timeline(ref, connection, output)
        return
    summary = asyncio.run(read_history(connection, print_warning, ref))
    entries = mappings(summary.cluster_version, "status", "history")
    if output is options.Format.JSON:
        print_json({"history": entries})
        return
    if not entries:
        print(_nothing(summary))
        return
    header = ("VERSION", "STATE", "STARTED", "TOOK", "IMAGE")
    rows = [(e.get("version") or "-", e["state"], e["startedTime"], _took(e), e["image"]) for e in entries]
    remarks = release_notes.history_remarks(summary.cluster_version)
    if any(remarks):
        print_table([(*header, "NOTE"), *((*row, remark) for row, remark in zip(rows, remarks, strict=True))])
    else:
        print_table([header, *rows])
    for entry in entries:
        if risks := release_notes.other_risks(entry):
            print("\n" + indented(f"{entry.get('version')} was accepted with risks:\n{risks}"))


def _print_timeline(ref: ReleaseRef, connection: ConnectionOptions, output: options.Format) -> None:
    timeline, others = asyncio.run(read_timeline(connection, print_warning, ref))
    if output is options.Format.JSON:
        print_json({"timeline": timeline.entries})
    else:
        text = "\n".join(timeline_lines(timeline.records))
        why = "cvo has not worked in this cluster" if ref.is_default else f"cvo has not worked on {ref.name}"
        if others:
            why = f"this cluster has only named releases. Choose one with --name: {', '.join(others)}"
        print(text or f"There is no timeline: {why}.")


def _nothing(summary: StatusSummary) -> str:
    text = no_release(summary.context, summary.other_releases)
    return one_line(text if summary.other_releases else f"{text} See `cvo apply --help`.")


def _took(entry: Json) -> str:
    if not entry.get("completionTime"):
        return "-"
    elapsed = parse_timestamp(entry["completionTime"]) - parse_timestamp(entry["startedTime"])
    return format_whole_seconds(elapsed.total_seconds())


def _since(found: Json) -> str:
    moment = found.get("lastTransitionTime")
    return format_whole_seconds((now() - parse_timestamp(moment)).total_seconds()) if moment else ""


def _status_json(summary: StatusSummary) -> Json:
    live = summary.cluster_version
    head, stop = release_notes.head_of(live), stop_of(live)
    return {
        "context": summary.context,
        "healthy": summary.healthy,
        "version": head.get("version"),
        "image": head.get("image"),
        "state": head.get("state"),
        "writer": summary.lease_holder,
        "paused": release_notes.is_held(live),
        "pausedAfter": stop.level if stop else None,
        "rolledBackFrom": release_notes.rolled_back_from(head) or None,
        "uninstalling": bool(release_notes.uninstall_began(live)),
        "conditions": mappings(live, "status", "conditions"),
        "operators": [
            {
                "name": operator["metadata"]["name"],
                "versions": dict(versions_of(operator)),
                "conditions": mappings(operator, "status", "conditions"),
            }
            for operator in summary.operators
        ],
        "unhealthyObjects": [
            object_json(identity) | {"reason": fault.reason, "message": fault.description}
            for identity, fault in summary.faults.items()
        ],
        "notVerified": [object_json(each) | {"why": why} for each, why in summary.not_verified.items()],
    }


def _print_status(summary: StatusSummary, ref: ReleaseRef) -> None:
    live = summary.cluster_version
    notes = [(f"{label}:", text) for label, text in release_notes.notes(live, ref, summary.lease_holder)]
    uninstalling = release_notes.uninstall_began(live)
    if not dig(live, "status", "history"):
        print(_nothing(summary))
        print_table(notes)
        return
    if uninstalling:
        print(one_line(f"Uninstalling {dig(live, 'status', 'desired', 'version')}"))
    else:
        print(indented(condition(live, "Progressing").get("message", "")))
    rows = [("Context:", summary.context), ("Release:", dig(live, "status", "desired", "image"))]
    if not ref.is_default:
        rows.insert(0, ("Name:", ref.name))
    if summary.lease_holder:
        rows.append(("Writer:", summary.lease_holder))
    elif holds(live, "Progressing") and not notes:  # A note says how to go on.
        again = f"run `{ref.command('apply')}` or `{ref.command('start')}` again"
        rows.append(("Writer:", f"none, so this will not go on by itself; {again}"))
    print_table(rows + notes)
    shown = "Failing", "Invalid", "ReleaseAccepted", "Upgradeable", "ImplicitlyEnabledCapabilities"
    for found in unusual_conditions(live, *shown):
        print("\n" + indented(f"{found['type']}={found['status']} for {_since(found)}\n{explanation(found)}"))
    if summary.faults:
        lines = [one_line(fault.description) for fault in summary.faults.values()]
        title = f"Missing or unhealthy (see `{ref.command('explain')}`):"
        print("\n" + indented("\n".join([title, *lines])))
    if summary.not_verified:
        lines = [one_line(f"{identity}: {why}") for identity, why in summary.not_verified.items()]
        print("\n" + indented("\n".join(["Not verified:", *lines])))
    by_name = {name: absent(name) for name in summary.unhealthy} | {
        o["metadata"]["name"]: o for o in summary.operators
    }
    if by_name:
        print()
        header = ("OPERATOR", "VERSION", "AVAILABLE", "PROGRESSING", "DEGRADED", "SINCE", "MESSAGE")
        print_table(
            [header, *(_operator_row(by_name[name], summary.unhealthy.get(name)) for name in sorted(by_name))]
        )


def _operator_row(operator: Json, blocker: Blocker | None) -> tuple[str, ...]:
    available, progressing, degraded = (
        condition(operator, n) for n in ("Available", "Progressing", "Degraded")
    )
    unusual = [
        c
        for c, usual in ((available, "True"), (degraded, "False"), (progressing, "False"))
        if c.get("status", usual) != usual
    ]
    message = explanation(unusual[0]) if unusual else "" if available else "it has not reported"
    return (
        operator["metadata"]["name"],
        dict(versions_of(operator)).get("operator") or "-",
        *(found.get("status", "-") for found in (available, progressing, degraded)),
        _since(unusual[0] if unusual else available) or "-",
        message or (blocker.detail if blocker else ""),
    )
