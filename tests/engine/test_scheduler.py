"""The runner, with steps that only take turns of the event loop."""

import asyncio

from hypothesis import given, settings
from hypothesis import strategies as st

from cvo.engine.scheduler import BackgroundWait, TaskFailedError, run_graph
from cvo.plan.graph import Mode, build
from tests.support.tasks import NAMES, must_precede, tasks_of


class Script:
    """Each task works, waits with no worker, or leaves a rollout behind, for some turns."""

    def __init__(self, tasks, plays=None, failing=()):
        self.plays = dict(zip(tasks, plays or [("work", 1)] * len(tasks), strict=False))
        self.failing = failing
        self.log, self.working, self.most_working = [], 0, 0

    async def recheck(self, *, final):
        self.log.append(("recheck", final))

    async def begin(self, node):
        pass

    async def run(self, task, worker, rollouts):
        how, turns = self.plays[task]
        self.log.append(("start", task))
        self.working += 1
        self.most_working = max(self.most_working, self.working)
        await self._take(turns if how == "work" else 1)
        self.working -= 1
        if how == "wait":
            await worker.idle(self._take(turns))
        if task.index in self.failing:
            raise TaskFailedError
        self.log.append(("applied", task))
        rest = self._end(task, turns * 5 if how == "roll" else 0)
        return BackgroundWait(rest, blocks_level=True) if how == "roll" else await rest

    async def _end(self, task, turns):
        await self._take(turns)
        self.log.append(("end", task))

    async def _take(self, turns):
        for _ in range(turns):
            await asyncio.sleep(0)

    def did(self, what):
        return [task.index for kind, task in self.log if kind == what]


PLAYS = st.lists(
    st.tuples(st.sampled_from(["work", "wait", "roll"]), st.integers(0, 9)), min_size=16, max_size=16
)


@settings(max_examples=400)
@given(NAMES, st.sampled_from(Mode), PLAYS, st.integers(1, 4), st.sets(st.integers(1, 30), max_size=2))
def test_no_task_starts_before_its_prerequisites_end(names, mode, plays, workers, failing):
    tasks = tasks_of(*names)
    script = Script(tasks, plays, failing)
    succeeded = asyncio.run(run_graph(build(tasks, mode), script, workers))

    for earlier, later in must_precede(tasks, mode is Mode.UPDATE):
        if ("start", later) in script.log:
            before = script.log[: script.log.index(("start", later))]
            # A rollout holds back everything but the rest of its own chain.
            one_chain = len({name.rstrip("!") for name in names[earlier.index - 1 : later.index]}) == 1
            assert ("applied" if one_chain else "end", earlier) in before
    assert script.most_working <= workers
    assert succeeded == all(index > len(tasks) for index in failing)
    if succeeded:
        assert sorted(script.did("start")) == sorted(script.did("end")) == [task.index for task in tasks]
        assert script.log[-1] == ("recheck", True)


async def run(names, mode, workers=16, **script):
    tasks = tasks_of(*names.split())
    steps = Script(tasks, **script)
    return await run_graph(build(tasks, mode), steps, workers), steps


async def test_a_failure_lets_its_level_finish_and_stops_the_next():
    succeeded, steps = await run("10_ant 10_bee 10_bee 20_cat", Mode.UPDATE, failing={1})
    assert (succeeded, steps.did("end")) == (False, [2, 3])
    assert 4 not in steps.did("start")


async def test_a_failure_stops_the_rest_of_its_chain():
    _, steps = await run("10_ant 10_ant 10_ant", Mode.INSTALL, failing={2})
    assert steps.did("start") == [1, 2]


async def test_reconciling_goes_on_past_a_failure():
    _, steps = await run("10_ant 10_bee 20_cat", Mode.RECONCILE, 2, failing={1})
    assert (sorted(steps.did("end")), steps.most_working) == ([2, 3], 2)


async def test_a_waiting_task_holds_no_worker():
    _, steps = await run("10_ant 10_bee", Mode.UPDATE, 1, plays=[("wait", 50), ("work", 1)])
    assert steps.did("end") == [2, 1]


async def test_after_a_failure_a_task_that_never_moves_does_not_hold_the_pass_open():
    tasks = tasks_of("10_ant", "10_bee")

    class Stuck(Script):
        async def run(self, task, worker, rollouts):
            if task.index == 1:
                raise TaskFailedError
            await asyncio.Event().wait()

    assert await run_graph(build(tasks, Mode.UPDATE), Stuck(tasks), 2, grace=0.01) is False


async def test_cancelling_starts_no_queued_chain():
    tasks = tasks_of("10_ant", "10_bee", "10_cat")
    steps = Script(tasks, [("work", 10**9)] * 3)
    running = asyncio.create_task(run_graph(build(tasks, Mode.UPDATE), steps, 1))
    while not steps.did("start"):
        await asyncio.sleep(0)
    running.cancel()
    await asyncio.wait([running])
    assert running.cancelled()
    assert steps.did("start") == [1]


def test_a_partial_run_does_not_wait_for_ever_for_what_blocks_no_level():
    class Deferring(Script):
        async def run(self, task, worker, rollouts):
            return BackgroundWait(asyncio.Event().wait(), blocks_level=False)

    script = Deferring(tasks := tasks_of("10_a"))
    assert asyncio.run(run_graph(build(tasks, Mode.UPDATE), script, 1, grace=0.01, partial=True))
    assert script.log[-1] == ("recheck", True)
