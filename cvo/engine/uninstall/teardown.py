"""Goes through the steps of an uninstall, with the journal always ahead of the next one."""

from dataclasses import replace

from cvo.concurrency import run_to_end
from cvo.deletion.dependents import HOLDS_DATA
from cvo.deletion.guard import Consent
from cvo.engine.context import ClusterContext
from cvo.engine.uninstall.delete_hooks import DeleteHooks, run_prefix
from cvo.engine.uninstall.fallout import Fallout
from cvo.engine.uninstall.members import members_of
from cvo.engine.uninstall.model import AHEAD, Phase, Step, uid_of
from cvo.engine.uninstall.preview import UninstallPreview
from cvo.engine.uninstall.record import UninstallRecord
from cvo.engine.uninstall.remove import Remover
from cvo.engine.uninstall.waiter import Waiter
from cvo.objects import CLAIM, Identity
from cvo.state.journal_format import Journal

_LAST_WRITES_SECONDS = 4


class Teardown:
    def __init__(
        self, cluster: ClusterContext, found: UninstallPreview, waiter: Waiter, deleted: list[Identity]
    ) -> None:
        self._cluster, self._found, self._survey = cluster, found, found.survey
        self._record = UninstallRecord(cluster, found.survey.journal)
        self._remover = Remover(cluster, self._record, waiter, deleted)
        shown = {*found.verdicts.going, *found.verdicts.followers, *Fallout(found.survey).leaving}
        uids = frozenset(uid_of(found.survey.objects[each]) for each in shown)
        self._consent = Consent(uids, found.options.delete_data)

    async def run(self) -> None:
        began, hooks = await self._record.begin(), self._found.findings.hooks
        try:
            for step in self._found.steps:
                if step.members:
                    await self._remove(step, run_prefix(began))
                for component in step.components:
                    if hooks:
                        await self._hooks(hooks.since(began), component, step.phase)
        except BaseException:
            await run_to_end(_LAST_WRITES_SECONDS, self._record.flush())
            raise
        await self._record.flush()

    async def _remove(self, step: Step, delete_hooks: str) -> None:
        record, survey, verdicts = self._record, self._survey, self._found.verdicts
        if step.phase is Phase.WORKLOADS or step.phase is Phase.CUSTOM:
            for member in (*verdicts.going.values(), *verdicts.staying.values()):
                if member.identity.type == CLAIM and member.is_ours and not member.key:
                    record.adopt(survey.objects[member.identity])
        if step.phase not in AHEAD:
            record.forget_runs({member.component for member in step.members}, delete_hooks)
        await record.flush()
        if step.phase in (Phase.CRDS, Phase.NAMESPACES):  # Another release may have come to share one.
            survey = replace(survey, others=await self._cluster.others.read())
        await self._remover.remove(survey, step, self._consent)
        # The inventory goes on naming what leads to a stand-in, if the Plan does not.
        plan = survey.journal.plan
        record.drop((m.key for m in step.members if plan and m.key in plan.task_of), delete_hooks)

    async def _hooks(self, hooks: DeleteHooks, component: str, phase: Phase) -> None:
        if phase is not Phase.HOOK_LEFTOVERS:
            await self._record.flush()
            return await hooks.run(self._cluster, self._record, component, post=phase is Phase.POST_HOOKS)
        now = replace(self._survey, journal=Journal(inventory=self._record.inventory))
        survey, delete_data = await hooks.leftovers(self._cluster, now, component), self._consent.to_lose_data
        members = [
            member
            for identity, member in members_of(survey, delete_data=delete_data).items()
            if not member.stays and identity not in self._found.verdicts.staying
            if delete_data or identity.type not in HOLDS_DATA
        ]
        # They were shown as hooks, before they had UIDs.
        uids = self._consent.uids | {uid_of(survey.objects[member.identity]) for member in members}
        step = Step(phase, tuple(reversed(members)))
        return await self._remover.remove(survey, step, self._consent._replace(uids=uids))
