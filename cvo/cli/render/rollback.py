"""The preview of `cvo rollback` as text and as JSON. docs/rollback.md is the contract."""

from dataclasses import replace

from cvo.cli.render import diff
from cvo.cli.render.printing import object_json
from cvo.engine.rollback.preview import RollbackPreview
from cvo.objects import Json


def notices(preview: RollbackPreview) -> list[str]:
    """What is said before anything is written."""
    return [*(f"not undone: {text}" for text in preview.lasting), *filter(None, [preview.jobs])]


def as_text(preview: RollbackPreview, *, brief: bool) -> str:
    """Changes to CRDs are left out, since it has checked the objects themselves. A refusal is an error."""
    decision = preview.diff.decision
    decision = replace(decision, refusal=None, target=replace(decision.target, accepted_risks=""))
    return diff.as_text(replace(preview.diff, decision=decision, crd_changes=[]), colour=False, brief=brief)


def as_json(preview: RollbackPreview, warnings: list[str]) -> Json:
    rollback = preview.inputs.rollback
    return diff.as_json(preview.diff, warnings) | {
        "from": rollback.from_version,
        "runsJobs": rollback.run_jobs,
        "notUndone": preview.lasting,
        "obstacles": [{"object": object_json(task.identity), "why": why} for task, why in preview.obstacles],
        "refused": preview.refusal is not None,
    }
