"""What the user asked of the resident operator."""

from dataclasses import dataclass, field

from cvo.engine.passes import Options
from cvo.operator.server.tls import Listening
from cvo.payload.options import Choices
from cvo.updates.promql import Prometheus


@dataclass(frozen=True, slots=True)
class Updates:
    service: str = ""
    """It takes the place of spec.upstream."""
    automatic: bool = False
    allow_unsigned: bool = False
    prometheus: Prometheus = field(default_factory=Prometheus)


@dataclass(frozen=True, slots=True)
class Settings:
    choices: Choices
    engine: Options
    listening: Listening | None = None
    resync: float = 600
    lease_duration: float | None = None
    updates: Updates = field(default_factory=Updates)
