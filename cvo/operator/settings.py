"""What the user asked of the resident operator."""

from dataclasses import dataclass

from cvo.operator.listening import Listening
from cvo.payload.choices import Choices
from cvo.sync.passes import Options


@dataclass(frozen=True, slots=True)
class Settings:
    choices: Choices
    engine: Options
    listening: Listening | None = None
    resync: float = 600
    lease_duration: float | None = None
