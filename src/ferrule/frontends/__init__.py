"""Readers that turn source text into IR."""
