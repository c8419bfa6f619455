"""System Python, the typed subset that the runtime is written in."""
