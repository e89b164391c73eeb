"""How a test fails. Each message is complete, for a reader who has nothing else."""

from cvo.testing.contract.verdicts import Report


class RolloutError(AssertionError):
    """An install or update did not complete."""


class ContractError(AssertionError):
    """An operator broke a rule."""

    def __init__(self, message: str, report: Report) -> None:
        super().__init__(message)
        self.report = report


class NoNewPodError(AssertionError):
    """No pod took the place of an operator's that was killed."""


class StandInWarning(UserWarning):
    """A schemaless placeholder replaces a CRD that the operator probably ships."""


class NotYetError(Exception):
    """Its message is what was seen instead."""
