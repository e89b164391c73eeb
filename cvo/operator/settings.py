"""What the user asked of the resident operator."""

from dataclasses import dataclass, field

from cvo.operator.server.tls import ListenOptions
from cvo.payload.options import LoadOptions
from cvo.state.names import DEFAULT_REF, ReleaseRef
from cvo.status.decide_rollout import RolloutOptions
from cvo.updates.promql import Prometheus


@dataclass(frozen=True, slots=True)
class UpdateSettings:
    service: str = ""
    """It takes the place of spec.upstream."""
    automatic: bool = False
    allow_unsigned: bool = False
    prometheus: Prometheus = field(default_factory=Prometheus)


@dataclass(frozen=True, slots=True)
class Settings:
    load_options: LoadOptions
    rollout: RolloutOptions
    listen: ListenOptions | None = None
    resync: float = 600
    lease_duration: float | None = None
    updates: UpdateSettings = field(default_factory=UpdateSettings)
    ref: ReleaseRef = DEFAULT_REF
