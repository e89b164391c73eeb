"""Judges whether a story ends as a fresh install of its last release does. Pure."""

import copy
import json

from tests.model.evidence import differences, is_terminating
from tests.model.judge_deletions import claims_of, why_protected
from tests.model.releases import NEIGHBOURS, WIDGET_OPERATOR


def differences_from_fresh(evidence, release, revision, fresh_ns, fresh):
    """`fresh` has the objects of the fresh install, by kind and name."""
    objects = evidence.at(revision)
    for part in release.parts:
        live, other = objects.get(part.key), fresh[part.key]
        if part.has("delete", "create-only", "short-ttl") or (part.kind == "Job" and not live):
            continue  # Other judges see to these.
        wanted, found = contents(other, fresh_ns), contents(live, evidence.ns)
        for deed in evidence.done_to(live["metadata"]["uid"], "added"):
            wanted = _merged(wanted, deed.fields)
        if wanted != found:
            lines = differences(wanted, found) or [f"has more: {differences(found, wanted)}"]
            yield f"{part.kind} {part.name} differs from a fresh install: {'; '.join(lines)}"


def leftovers(evidence, steps, revision):
    objects, release = evidence.at(revision), steps[-1].release
    dropped = {part.key for step in steps for part in step.release.parts if not release.part(part.name)}
    for kind, name in sorted(dropped & objects.keys()):
        if not may_stay(evidence, objects, objects[kind, name]):
            yield f"{kind} {name} is still there after --prune, with no reason to keep it"


def may_stay(evidence, objects, obj):
    uid = obj["metadata"]["uid"]
    if is_terminating(obj) or why_protected(evidence, obj) or claims_of(objects, uid):
        return True
    widgets = [name for kind, name in objects if kind == "Widget" and not name.startswith(NEIGHBOURS)]
    if obj["metadata"]["name"] == WIDGET_OPERATOR and widgets:
        return True
    return bool(evidence.done_to(uid, "created"))


def contents(obj, ns):
    """All but what the server and its controllers make up."""
    metadata = obj["metadata"]
    made_up = ("deployment.kubernetes.io/revision", "cvo/release")  # The fresh release has another namespace.
    notes = {key: text for key, text in metadata.get("annotations", {}).items() if key not in made_up}
    kept = {key: obj[key] for key in ("data", "immutable", "spec") if key in obj}
    kept["metadata"] = {"labels": metadata.get("labels", {}), "annotations": notes}
    text = json.dumps(kept).replace(metadata["uid"], "UID").replace(ns, "NS")
    address = obj.get("spec", {}).get("clusterIP", "None")
    return json.loads(text if address == "None" else text.replace(address, "ADDRESS"))


def _merged(base, changes):
    merged = copy.copy(base)
    for key, value in changes.items():
        merged[key] = _merged(base.get(key, {}), value) if isinstance(value, dict) else value
    return merged
