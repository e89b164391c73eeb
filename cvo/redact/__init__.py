"""Keeps secrets out of all that cvo prints, stores or archives."""

from cvo.redact.redactor import MASK, Redactor, without_values_of

__all__ = ["MASK", "Redactor", "without_values_of"]
