"""Kills an operator between one write and the next, on any provider.

An admission policy refuses each write that is not on a list. The operator is killed at the first refusal, and
that write is then allowed. A write is listed with the resourceVersion that it starts from, so it is allowed
once: whatever the operator tries to write about the refusal is refused too, just as if it had died.
"""

import asyncio
import re
import time
from collections.abc import Collection

from cvo.kube.errors import ApiError
from cvo.kube.resources import CONFIG_MAPS, PODS
from cvo.kube.retry import retry_transient
from cvo.state.names import DEFAULT_REF
from cvo.testing.general.requests import STOPPED, Request
from cvo.testing.runtime.admission_policy import install_policy
from cvo.testing.runtime.recorder import Recorder
from cvo.testing.runtime.session import Session

_NAME = "cvo-stopped-writes"
_EXEMPT = {
    "coordination.k8s.io": "*",
    "events.k8s.io": "*",
    "authentication.k8s.io": "*",
    "authorization.k8s.io": "*",
    "": "events",
}
_LEAST_KILLS = 6
_IS_PROBE = f"(has(request.name) && request.name == '{_NAME}-probe')"
_POD = "request.userInfo.extra['authentication.kubernetes.io/pod-name'][0]"
_SUBJECT = """
    oldObject != null ? oldObject.metadata.name + ' ' + oldObject.metadata.resourceVersion
    : !has(object.metadata) ? ''
    : has(object.metadata.generateName) ? object.metadata.generateName
    : has(object.metadata.name) ? object.metadata.name : ''
"""
_WRITE = f"""
    '<' + request.operation + ' ' + request.resource.resource + ' '
    + (has(request.namespace) ? request.namespace : '') + ' ' + ({_SUBJECT}) + '>'
"""
_ALLOWED = f"""
    {_IS_PROBE} ? !('closed' in params.data)
    : params.data.killed.contains('<' + {_POD} + '>') ? false
    : !('closed' in params.data) || object == oldObject || params.data.allowed.contains(variables.write)
"""


class WriteGate:
    def __init__(self, session: Session, recorder: Recorder) -> None:
        self.kills: list[Request] = []
        self.ran_out = False
        self._session, self._recorder = session, recorder

    async def close(self, accounts: Collection[str]) -> None:
        """`accounts` are the operators' user names."""
        client = self._session.client
        every = {"apiVersions": ["*"], "operations": ["CREATE", "UPDATE", "DELETE"]}
        chosen = f"request.userInfo.username in {sorted(accounts)!r}"
        rules = {
            "matchConstraints": {
                "resourceRules": [every | {"apiGroups": ["*"], "resources": ["*/*"]}],
                "excludeResourceRules": [
                    every | {"apiGroups": [group], "resources": [name]} for group, name in _EXEMPT.items()
                ],
            },
            "matchConditions": [{"name": "operators", "expression": f"{chosen} || {_IS_PROBE}"}],
            "variables": [{"name": "write", "expression": _WRITE}],
            "validations": [
                {
                    "expression": _ALLOWED,
                    "message": STOPPED,
                    "messageExpression": f"'{STOPPED} ' + variables.write",
                }
            ],
        }
        await self._write(closed=True)
        await install_policy(client, self._session.context.cleanup, _NAME, rules)
        async with asyncio.timeout(self._session.thresholds.finish):
            while not await retry_transient(self._refuses):  # The server takes a second to load a policy.
                await asyncio.sleep(0.05)

    async def kill_at_each_write(self) -> None:
        """Returns with the gate open, when the writes or the time for kills have ended."""
        session, began = self._session, time.monotonic()
        while True:
            await self._recorder.rest(stop=self._refused)
            if not (refused := self._refused()):
                break
            self.kills.append(refused)
            spent = time.monotonic() - began
            self.ran_out = spent > session.thresholds.finish or (
                spent > session.thresholds.settle and len(self.kills) >= _LEAST_KILLS
            )
            # On a real node the process outlives its pod for a moment, so its writes stay refused.
            await self._write(closed=not self.ran_out)
            self._recorder.expect_a_change()
            namespace, _, name = refused.pod.partition("/")
            if pod := session.observer.pods.objects.get((namespace, name)):
                await retry_transient(lambda: session.client.delete(PODS, pod, gracePeriodSeconds=0))
        await self._write(closed=False)

    def _refused(self) -> Request | None:
        """The first refusal of a pod that has not been killed."""
        killed, alive = {each.pod for each in self.kills}, self._session.observer.pods.objects
        refusals = (each for each in self._session.activity.requests if STOPPED in each.message)
        return next((r for r in refusals if r.pod not in killed and tuple(r.pod.split("/")) in alive), None)

    async def _write(self, *, closed: bool) -> None:
        killed = "".join(f"<{each.pod.partition('/')[2]}>" for each in self.kills)
        allowed = "".join(write for each in self.kills for write in re.findall(r"<.*>$", each.message))
        data = {"allowed": allowed, "killed": killed} | ({"closed": ""} if closed else {})
        body = CONFIG_MAPS.new(_NAME, DEFAULT_REF.namespace) | {"data": data}
        await retry_transient(lambda: self._session.client.apply(CONFIG_MAPS, body))

    async def _refuses(self) -> bool:
        probe = CONFIG_MAPS.new(f"{_NAME}-probe", DEFAULT_REF.namespace)
        try:
            await self._session.client.create(CONFIG_MAPS, probe, dry_run=True)
        except ApiError as error:
            if STOPPED not in str(error):
                raise
            return True
        return False
