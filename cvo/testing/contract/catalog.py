"""Every rule of the contract, by its code."""

from cvo.testing.contract import install, status_format, steady_state, update

RULES = status_format.RULES | install.RULES | update.RULES | steady_state.RULES
