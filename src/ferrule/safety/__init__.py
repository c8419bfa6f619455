"""Capabilities: checks, their sharing and elimination, and the validator."""
