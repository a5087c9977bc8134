"""Operators expressed in other operators, for the rules of every family to share."""

from .registry import lower, lowering_fix, rewriting

__all__ = ["lower", "lowering_fix", "rewriting"]
