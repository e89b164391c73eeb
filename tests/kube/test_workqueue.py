import asyncio

from cvo.kube.workqueue import WorkQueue


async def calls_of(reconcile, *keys):
    calls = []

    async def noted(key):
        calls.append(key)
        await asyncio.sleep(0)
        return reconcile(queue, calls)

    async with asyncio.TaskGroup() as group:
        queue = WorkQueue(group, noted)
        for key in keys:
            queue.add(key)
    return calls


async def test_a_key_that_is_waiting_is_not_queued_twice():
    assert await calls_of(lambda *_: None, "a", "b", "a") == ["a", "b"]


async def test_a_key_that_is_added_during_its_reconcile_gets_another():
    assert await calls_of(lambda queue, calls: queue.add("a") if calls == ["a"] else None, "a") == ["a", "a"]


async def test_a_reconcile_can_ask_to_be_called_again():
    assert await calls_of(lambda _, calls: 0 if len(calls) < 3 else None, "a") == ["a"] * 3


async def test_adding_a_key_cuts_its_delay_short():
    def reconcile(queue, calls):
        if calls == ["a"]:
            asyncio.get_running_loop().call_soon(queue.add, "a")
            return 3600
        return None

    assert await calls_of(reconcile, "a") == ["a", "a"]


async def test_a_cancelled_key_is_not_called_again():
    def reconcile(queue, _):
        asyncio.get_running_loop().call_soon(queue.cancel, "a")
        return 3600

    assert await calls_of(reconcile, "a") == ["a"]
