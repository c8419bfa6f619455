"""Where compiled code meets its host: calls from and to Python, and a Mu entry's command line."""
