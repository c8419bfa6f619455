"""Ferrule: a memory-safe micro virtual machine for Mu IR and unmodified C."""

__version__ = "0.1.0"
