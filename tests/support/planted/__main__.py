"""`python -m support.planted c|mu FIRST [END]` tries a range of seeds, or prints one."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from support.planted import c, mu
from support.planted.trial import try_c, try_mu

BATCH = 250


def main(language, first, end=None):
    if end is None:
        seed = int(first)
        print(c.program([c.generate(seed)]) if language == "c" else mu.bundle([mu.generate(seed)]))
        return 0
    count = 0
    for start in range(int(first), int(end), BATCH):
        seeds = range(start, min(start + BATCH, int(end)))
        with TemporaryDirectory() as folder:
            problems = try_c(seeds, Path(folder)) if language == "c" else try_mu(seeds)
        count += len(problems)
        print(*problems, f"up to {seeds.stop}: {count} problems", sep="\n", flush=True)
    return min(count, 1)


sys.exit(main(*sys.argv[1:]))
