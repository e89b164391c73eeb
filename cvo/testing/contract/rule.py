"""A rule of the contract."""

from collections.abc import Callable
from typing import NamedTuple

from cvo.testing.contract.operator_history import OperatorHistory
from cvo.testing.contract.rule_results import Findings

WRITE, INSTALL, ROLLOUT = "a status write", "an install", "an update that replaces an operand's pods"


class Rule(NamedTuple):
    title: str
    check: Callable[[OperatorHistory], Findings]
    needs: str
    """What exercises it."""
    fails: bool = True
    """Otherwise a violation is a warning."""
