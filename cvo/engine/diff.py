"""One run of `cvo diff`: all that applying a release would do. It takes no Lease and writes nothing."""

import asyncio
from dataclasses import dataclass, replace

from cvo.apply import placeholders
from cvo.apply.dryrun import Rehearsal
from cvo.engine import events, gates
from cvo.engine.differ import Action, Change, Differ
from cvo.engine.events import Pruned, PruneResult
from cvo.engine.mapped_images import check_mapped_images
from cvo.engine.masking import text_mask
from cvo.engine.passes import Options
from cvo.engine.preflight import Verdict, judge
from cvo.engine.prune import prune_one, why_not_at_all
from cvo.engine.prune_candidates import PruneCandidate, candidates, handed_over
from cvo.engine.survey import Survey, survey
from cvo.engine.upgradeable import UpgradeableSources
from cvo.errors import UsageError
from cvo.kube.client import Client, DryRunClient, connect
from cvo.kube.credentials import ConnectionOptions
from cvo.kube.discovery import Discovery
from cvo.kube.errors import KubeError
from cvo.kube.informer import InformerFactory, informer_factory
from cvo.kube.resources import CLUSTER_OPERATORS, CRDS
from cvo.objects import Identity
from cvo.payload.options import LoadOptions
from cvo.payload.release import LoadedRelease
from cvo.plan import graph
from cvo.plan.graph import Mode

_WORKERS = 16


@dataclass(frozen=True, slots=True)
class DiffResult:
    context: str
    server: str
    found: Survey
    verdict: Verdict
    stand_ins: list[Identity]
    changes: list[Change]
    leftovers: list[Pruned]
    """What `--prune` would do."""
    prunes: bool
    warnings: list[str]

    @property
    def differs(self) -> bool:
        """Any mode but the last moves the ClusterVersion, even if no other object."""
        return (
            self.found.mode is not Mode.RECONCILE
            or bool(self.stand_ins)
            or any(change.action not in (Action.UNCHANGED, Action.SKIP) for change in self.changes)
            or (self.prunes and any(left.fate is not PruneResult.KEPT for left in self.leftovers))
        )


async def diff_release(
    access: ConnectionOptions, choices: LoadOptions, release: LoadedRelease, options: Options
) -> DiffResult:
    async with connect(access) as connected:
        client = DryRunClient(connected.transport)
        try:
            async with informer_factory(client, gates.TRANSFORMS) as watches:
                return await _preview(client, watches, choices, release, options)
        except BaseExceptionGroup as errors:
            error: BaseException = errors
            while isinstance(error, BaseExceptionGroup):
                error = error.exceptions[0]
            if isinstance(error, KubeError):
                advice = "A dry run needs the same rights as `cvo apply`."
                raise UsageError(f"cannot work in this cluster: {error}", advice) from None
            raise error from None


async def _preview(
    client: Client, watches: InformerFactory, choices: LoadOptions, release: LoadedRelease, options: Options
) -> DiffResult:
    discovery = Discovery(client)
    found = await survey(client, discovery, choices, release)
    payload, warnings = found.payload, list(found.warnings())

    def hear(event: events.Event) -> None:
        if isinstance(event, events.Warned):
            warnings.append(event.message)

    await check_mapped_images(client, release, hear, force=True)
    if found.cluster_version:
        await watches.of(CLUSTER_OPERATORS).settled()
    sources = UpgradeableSources(client, discovery, watches, found.journal.inventory)
    verdict = await judge(watches, found, sources, force=options.force)
    stand_ins = []
    if options.stand_ins:
        await (crds := watches.of(CRDS)).settled()
        stand_ins = await placeholders.needed(client, discovery, payload, list(crds.objects.values()))
    ordered = graph.order(payload, found.mode, install_by_levels=options.install_by_levels)
    forecaster = Differ(Rehearsal(client.transport), discovery, watches, found, ordered, stand_ins, hear)
    workers = options.workers or _WORKERS
    changes = await forecaster.all(workers)
    if why := why_not_at_all(found.journal):
        warnings.append(why)
    credentials = client.transport.credentials
    result = DiffResult(
        credentials.context,
        credentials.server,
        found,
        verdict,
        list(map(Identity.of, stand_ins)),
        changes,
        [] if why else await _leftovers(client, discovery, found, workers),
        options.prune,
        warnings,
    )
    return _masked(result)


def _masked(preview: DiffResult) -> DiffResult:
    """A webhook or an operator may repeat a Secret's value in what it says of any object."""
    hide, target = text_mask(preview.found.payload), preview.verdict.target
    return replace(
        preview,
        verdict=replace(preview.verdict, target=replace(target, accepted_risks=hide(target.accepted_risks))),
        changes=[
            replace(
                c,
                why=hide(c.why),
                unverified=hide(c.unverified),
                immutable=hide(c.immutable),
                awaits=hide(c.awaits),
            )
            for c in preview.changes
        ],
        leftovers=[replace(left, why=hide(left.why)) for left in preview.leftovers],
        warnings=list(dict.fromkeys(map(hide, preview.warnings))),
    )


async def _leftovers(client: Client, discovery: Discovery, found: Survey, workers: int) -> list[Pruned]:
    payload = found.payload
    inventory = handed_over(found.journal.inventory, found.journal.plan, payload)
    pool = asyncio.Semaphore(workers)

    async def work(leftover: PruneCandidate) -> Pruned:
        async with pool:
            return await prune_one(client, discovery, payload, leftover)

    settled = await asyncio.gather(*map(work, candidates(inventory, payload)))
    return [each for each in settled if each.fate is not PruneResult.GONE]
