"""What a tenure says when it ends by itself."""

import asyncio
from unittest.mock import AsyncMock, Mock

from cvo.operator.tenure import Tenure
from cvo.sync import passes


async def test_a_failed_pass_is_not_blamed_on_the_cluster(monkeypatch):
    engine = Mock(reporter=AsyncMock())
    engine.settings.engine.stand_ins = False
    monkeypatch.setattr("cvo.operator.tenure.Recorder", Mock())
    monkeypatch.setattr(passes, "run_pass", AsyncMock(return_value=False))
    monkeypatch.setattr(Tenure, "_run", lambda self: self._roll_out(Mock()))
    tenure = Tenure(engine, Mock(), Mock(version="1.0.0"))
    async with asyncio.TaskGroup() as group:
        tenure.start(group, lambda: None)
    assert str(tenure.fault) == "the rollout of 1.0.0 has failed, and begins again"
