"""`python -m ferrule`."""

import sys

from ferrule.cli.main import main

sys.exit(main())
