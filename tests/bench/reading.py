"""The plugin on a run of 20 MB and on one of 2 GB. Both print at the same rate, so a minute holds as many lines."""

import shutil
import subprocess
from pathlib import Path

from cluster import STATE
from measure import ROUNDS, Cost, judge, median, run_together, show
from programs import BUILD, PLUGIN

RANKS, PER_SECOND = 8, 100
SECONDS = {"20 MB": 167, "2 GB": 16_700}
WINDOW = ["--since-time=2026-03-01T00:01:00Z", "--until-time=2026-03-01T00:02:00Z"]
# Every rank prints step 12345 once.
PATTERN = r"step 0*12345 loss \d"


def timed(name: str, command: list[str], lines: int, rounds: int) -> Cost:
    output = STATE / "read"
    cost = median([run_together([(command, output)]) for _ in range(rounds)])
    assert len(output.read_bytes().splitlines()) == lines, name
    cost.cluster_cpu = 0
    show(name, cost)
    return cost


def read(size: str, store: Path) -> dict[str, Cost]:
    subprocess.run([BUILD / "examples/steady_run", store, str(RANKS), str(PER_SECOND), str(SECONDS[size])], check=True)
    logs = [PLUGIN, "logs", "steady", "-n", "ml", "--store", str(store)]
    piped = ["sh", "-c", 'find "$0" -name "*.zst" -print0 | xargs -0 zstdcat | rg "$1"', str(store), PATTERN]
    costs = {
        "tail": timed(f"{size}: --tail 100", [*logs, "--tail=100"], RANKS * 100, 5 * ROUNDS),
        "window": timed(f"{size}: one minute", [*logs, *WINDOW], RANKS * PER_SECOND * 60, 5 * ROUNDS),
        "search": timed(f"{size}: search", [*logs, "--include", PATTERN], RANKS, ROUNDS),
        "pipe": timed(f"{size}: zstdcat | rg", piped, RANKS, ROUNDS),
    }
    shutil.rmtree(store)
    return costs


def run() -> None:
    small, large = (read(size, STATE / "steady") for size in SECONDS)
    for name in ["tail", "window"]:
        judge(f"{name}: time on 2 GB over that on 20 MB", large[name].wall / small[name].wall, 2)
    judge("search over zstdcat | rg", large["search"].wall / large["pipe"].wall, 1)
    judge("search: peak memory on 2 GB over that on 20 MB", large["search"].memory / small["search"].memory, 1.5)
