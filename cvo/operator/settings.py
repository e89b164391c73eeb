"""What the user asked of the resident operator."""

from dataclasses import dataclass, field

from cvo.operator.listening import Listening
from cvo.payload.choices import Choices
from cvo.sync.passes import Options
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
