"""Seeded, well-typed Mu programs, and the means to compare two ways of running them."""
