"""What a test uses to control its cluster: a background update, holds and faults."""

from collections.abc import Callable, Mapping
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from typing import Any, Self

from cvo.testing.releases import level_name
from cvo.testing.runtime import faults
from cvo.testing.runtime.event_loop import LoopThread
from cvo.testing.runtime.polling import poll
from cvo.testing.runtime.rollout import HarnessRollout
from cvo.testing.runtime.session import Session
from cvo.testing.runtime.yaml_objects import Objects, read_objects


class Update:
    """An update that goes on while the test does."""

    def __init__(
        self,
        loop: LoopThread[Session],
        rollout: HarnessRollout,
        check_result: Callable[[HarnessRollout], None],
    ) -> None:
        self._loop, self._rollout, self._check_result = loop, rollout, check_result

    @property
    def done(self) -> bool:
        return self._rollout.task.done()

    def wait(self) -> None:
        """Raises RolloutError unless it completes, and RefusedError if a precondition fails."""
        __tracebackhide__ = True
        self._loop.call(self._rollout.wait())
        self._check_result(self._rollout)

    def stop(self) -> None:
        """As Ctrl-C would."""
        self._loop.call(self._rollout.wait(stop=True))


class Hold:
    """Lasts until `release`, or to the end of a `with` block."""

    def __init__(
        self, loop: LoopThread[Session], holding: AbstractAsyncContextManager[faults.Reached], what: str
    ) -> None:
        self._loop, self._stack, self._what = loop, AsyncExitStack(), what
        self._reached = loop.call(self._stack.enter_async_context(holding))

    def wait(self) -> None:
        """Until the hold has taken effect."""
        __tracebackhide__ = True
        seconds = self._loop.value.thresholds.finish
        if not self._loop.call(poll(self._reached, seconds)):
            raise AssertionError(f"after {seconds:g}s, {self._what}")

    def release(self) -> None:
        self._loop.call(self._stack.aclose())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()


class Faults:
    """`operator` is the name of a ClusterOperator."""

    def __init__(self, loop: LoopThread[Session]) -> None:
        self._loop, self._session = loop, loop.value

    def hold_level(self, level: int) -> Hold:
        """Keeps an update from opening that run level."""
        holding = faults.hold_level(self._session, level_name(level))
        return Hold(self._loop, holding, f"no update has reached level {level}")

    def hold_rollout(self, workload: str | None = None) -> Hold:
        """Keeps the new pods of `deployment/NS/NAME`, or of every operand, from being scheduled."""
        holding = faults.hold_rollout(self._session, workload)
        return Hold(self._loop, holding, f"{workload or 'each operand'} has no new pod")

    def keep_old_pod(self, operator: str) -> Hold:
        """Keeps the operator's pod running beside the one that an update brings."""
        return Hold(self._loop, faults.keep_old_pod(self._session, operator), f"{operator} has no newer pod")

    def plant_condition(
        self,
        operator: str,
        type: str = "Degraded",
        status: bool = True,
        *,
        message: str = faults.PLANTED_MESSAGE,
        on: Mapping[str, Any] | None = None,
    ) -> None:
        """On the ClusterOperator, or `on` the object in which the operator keeps its conditions."""
        target = None if on is None else read_objects([on])[0]
        self._loop.call(faults.plant_condition(self._session, operator, type, str(status), message, target))

    def delete_cluster_operator(self, operator: str) -> None:
        self._loop.call(faults.delete_cluster_operator(self._session, operator))

    def edit_related_objects(self, operator: str) -> None:
        self._loop.call(faults.edit_related_objects(self._session, operator))

    def kill_operator(self, operator: str) -> None:
        """Deletes its pod with no grace, expires its Lease, and waits for the next pod to run.

        Raises AssertionError if none does, unless `hold_rollout` holds it.
        """
        __tracebackhide__ = True
        self._loop.call(faults.kill_operator(self._session, operator))

    def replace_operand_pod(self, operator: str) -> None:
        """Deletes one, as a node's reboot would."""
        self._loop.call(faults.replace_operand_pod(self._session, operator))

    def restart_api_server(self) -> None:
        """Kills it, and waits until it is ready again."""
        self._loop.call(faults.restart_api_server(self._session))

    def reconfigure(self, operator: str, *objects: Objects) -> None:
        """Changes objects as `Cluster.given` does, in a way that the operator must act on."""
        self._loop.call(faults.reconfigure(self._session, operator, read_objects(objects)))

    def idle(self) -> None:
        """Makes operators reconcile with nothing changed, and watches them for a moment."""
        self._loop.call(faults.idle(self._session))
