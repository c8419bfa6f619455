"""Optimisation passes, one a file. None of them is trusted with safety."""
