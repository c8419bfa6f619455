"""Mu's text form."""
