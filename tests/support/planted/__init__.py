"""Programs with one planted memory error of known kind, each with a corrected twin."""
