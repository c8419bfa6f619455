"""Builds Mu IR from Python. docs/builder.md shows how."""

from ferrule.frontends.mu.builder.bundle import Bundle
from ferrule.frontends.mu.builder.control import FunctionBuilder, Loop
from ferrule.frontends.mu.builder.cursor import Variable

__all__ = ["Bundle", "FunctionBuilder", "Loop", "Variable"]
