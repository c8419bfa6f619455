"""Rewrites of everything the back end does not know into what it does."""
