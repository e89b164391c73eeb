"""Works out all that an uninstall would do, or why it is refused. It writes nothing."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from cvo.deletion.dependents import is_incidental
from cvo.engine.context import ClusterContext
from cvo.engine.uninstall import order, own_state
from cvo.engine.uninstall.delete_hooks import DeleteHooks, read_hooks, sign_of_hooks
from cvo.engine.uninstall.model import Member, Step, Survey, Verdicts, uid_of
from cvo.engine.uninstall.needs import CALLERS, services_called_by
from cvo.engine.uninstall.survey import take_survey
from cvo.engine.uninstall.verdicts import decide
from cvo.errors import RefusedError, UsageError
from cvo.kube.client import Client
from cvo.kube.resources import CONFIG_MAPS, LEASES, NAMESPACES
from cvo.objects import Identity, Json, dig, mappings
from cvo.payload.task import Task
from cvo.state.journal_format import INVENTORY, PLAN, Journal
from cvo.state.live_secrets import hide_live_secrets
from cvo.state.names import ReleaseRef
from cvo.state.openshift import sign_of_openshift
from cvo.state.release_notes import uninstall_began
from cvo.state.releases import no_such_release
from cvo.status import history


@dataclass(frozen=True, slots=True)
class UninstallOptions:
    delete_data: bool = False
    run_hooks: bool = True
    timeout: float | None = 1800


@dataclass(frozen=True, slots=True)
class Findings:
    """What cvo has stored of a release that may be uninstalled."""

    cluster_version: Json | None
    journal: Journal
    hooks: DeleteHooks | None
    only_state: bool
    """An earlier try has removed the release's objects."""


@dataclass(frozen=True, slots=True)
class UninstallPreview:
    context: str
    server: str
    options: UninstallOptions
    findings: Findings
    survey: Survey
    verdicts: Verdicts
    steps: list[Step]
    hooks: list[Task]
    """Those that have not run yet."""
    state: list[Identity]
    """cvo's own objects that go, in order."""
    state_kept: Mapping[Identity, str]
    warnings: list[str]

    @property
    def version(self) -> str:
        plan, live = self.findings.journal.plan, self.findings.cluster_version
        return plan.version if plan else str(dig(live, "status", "desired", "version") or "")

    @property
    def kept(self) -> list[Member]:
        state = (
            Member(each, why, stays=True, is_for_data=each not in own_state.SHARED)
            for each, why in self.state_kept.items()
        )
        return [*sorted(self.verdicts.staying.values(), key=lambda each: each.identity[1:]), *state]

    def shown_with(self, step: Step, member: Member) -> list[Identity]:
        """What goes with the member, and is worth naming."""
        followers = step.followers[member.identity]
        return [each for each in followers if not is_incidental(each, self.survey.objects[each])]

    def difference_from(self, shown: "UninstallPreview") -> str:
        """The first thing that this would do, or leave undone, and that `shown` did not say."""
        agreed, kept = shown.doomed(), {each.identity for each in shown.kept}
        hooks = {task.identity for task in shown.hooks}
        more = [f"{each} would go too" for uid, each in self.doomed().items() if uid not in agreed]
        more += [f"{each} would go too" for each in own_state.SHARED if each in self.state and each in kept]
        more += [f"the hook {task.identity} would run" for task in self.hooks if task.identity not in hooks]
        more += [f"{each} would stay" for each in self.verdicts.staying if each not in kept]
        return next(iter(more), "")

    def doomed(self) -> dict[str, Identity]:
        """By UID, the release's objects that go, and what is shown as going with them."""
        found = (one for s in self.steps for m in s.members for one in (m.identity, *self.shown_with(s, m)))
        return {uid_of(self.survey.objects[each]): each for each in found}


async def examine(cluster: ClusterContext, options: UninstallOptions) -> Findings:
    """Raises the errors that refuse an uninstall."""
    client, ref = cluster.client, cluster.store.ref
    if sign := await sign_of_openshift(client):
        raise RefusedError(
            f"this is a real OpenShift cluster, where cvo uninstalls nothing: {sign}",
            "Check the context, with `kubectl config current-context`.",
        )
    state, journal = await cluster.store.read()
    live = state.cluster_version
    for name, why in sorted(journal.unreadable.items()):
        raise _no_journal(f"cannot read the ConfigMap {ref.namespace}/{name}: {why.partition(';')[0]}")
    has_inventory = await client.get_metadata(CONFIG_MAPS, ref.journal(INVENTORY), ref.namespace)
    if not (live or journal.plan or has_inventory or await _has_last_trace(client, ref)):
        raise await no_such_release(client, ref)
    only_state = not has_inventory and bool(uninstall_began(live) or not (live or journal.plan))
    if only_state:
        return Findings(live, journal, None, only_state)
    has_completed = (
        history.last_completed(mappings(live, "status", "history")) or journal.timeline.has_completed
    )
    if has_completed and not (journal.plan and has_inventory):
        missing = ref.journal(PLAN if has_inventory else INVENTORY)
        raise _no_journal(f"the ConfigMap {ref.namespace}/{missing} is gone")
    for gap in await hide_live_secrets(cluster.bus.redactor, client, journal, ref=ref):
        cluster.bus.warn(f"could not read {gap}")
    runs_hooks = options.run_hooks and sign_of_hooks(journal.plan)
    hooks = await read_hooks(cluster, journal.plan) if journal.plan and runs_hooks else None
    return Findings(live, journal, hooks, only_state)


async def _has_last_trace(client: Client, ref: ReleaseRef) -> bool:
    """Of an uninstall that was stopped in its last steps."""
    lease = await client.get_metadata(LEASES, ref.name, ref.namespace)
    return bool(lease) or own_state.is_marked_by(await client.get_metadata(NAMESPACES, ref.namespace), ref)


async def preview(cluster: ClusterContext, options: UninstallOptions) -> UninstallPreview:
    found, ref = await examine(cluster, options), cluster.store.ref
    journal = Journal() if found.only_state else found.journal
    survey = await take_survey(cluster.client, ref, journal, found.cluster_version)
    verdicts = decide(survey, delete_data=options.delete_data)
    hooks = found.hooks.since(uninstall_began(found.cluster_version)) if found.hooks else None
    state, state_kept = _state(survey, verdicts, delete_data=options.delete_data)
    named = (*verdicts.going, *verdicts.staying, *verdicts.followers)
    cluster.bus.redactor.add_public(each.ref for each in named)  # A Secret may hold the name of an object.
    credentials = cluster.client.transport.credentials
    return UninstallPreview(
        credentials.context,
        credentials.server,
        options,
        found,
        survey,
        verdicts,
        order.steps(survey, verdicts, hooks.tasks if hooks else ()),
        [task for task in hooks.tasks if not hooks.has_run(task, journal.inventory)] if hooks else [],
        state,
        state_kept,
        list(_warnings(survey, verdicts)),
    )


def _state(
    survey: Survey, verdicts: Verdicts, *, delete_data: bool
) -> tuple[list[Identity], dict[Identity, str]]:
    """What goes of cvo's own state, and what stays."""
    ours = {key.ref for key, entry in survey.journal.inventory.items() if entry.is_ours}
    ours -= {each.ref for each in verdicts.staying}
    backups = own_state.backups_of(survey.objects, survey.ref)
    kept = {
        each: f"it may be the only copy of {original}"
        for each, original in backups.items()
        if original not in ours and not delete_data
    }
    going = [*sorted(backups.keys() - kept), *own_state.state_of(survey.objects, survey.ref)]
    gone = {*going, *verdicts.going, *verdicts.followers}
    shared = own_state.why_shared_stays(
        {key: live for key, live in survey.objects.items() if key not in gone}
    )
    going += [each for each, why in shared.items() if not why]
    return going, kept | {each: why for each, why in shared.items() if why}


def _warnings(survey: Survey, verdicts: Verdicts) -> Iterator[str]:
    gone = {*verdicts.going, *verdicts.followers}
    for identity, live in survey.objects.items():
        if identity.type in CALLERS and identity not in gone:
            for service in sorted(services_called_by(live) & gone):
                yield (
                    f"{identity} is not the release's, but calls {service}, which goes. Unless a hook or an "
                    f"operator removes it, requests may fail until you do: {identity.command('delete')}"
                )


def _no_journal(problem: str) -> UsageError:
    return UsageError(
        f"only the journal says which objects are the release's, and {problem}",
        "Nothing was deleted. Restore it from a backup, or use the cvo that wrote it. "
        "Otherwise delete the release's objects yourself; docs/cluster-state.md lists cvo's own.",
    )
