"""The plugin on a run of 20 MB and on one of 2 GB. Both print at the same rate, so a minute holds as many lines."""

import re
import shutil
import subprocess
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cluster import STATE
from measure import ROUNDS, Cost, judge, median, run_together, show
from programs import BUILD, PLUGIN

RANKS, PER_SECOND = 8, 100
SECONDS = {"20 MB": 167, "2 GB": 16_700}
START = datetime(2026, 3, 1, tzinfo=UTC)
PATTERN, MATCH = r"step 0*12345 loss \d", range(12345, 12346)


def timed(name: str, command: list[str], steps: range, rounds: int) -> Cost:
    """Each rank's lines of these steps must be printed, and no others."""
    output = STATE / "read"
    cost = median([run_together([(command, output)]) for _ in range(rounds)])
    printed = [(int(rank), int(step)) for rank, step in re.findall(rb"rank(\d) step (\d+) ", output.read_bytes())]
    assert sorted(printed) == [(rank, step) for rank in range(RANKS) for step in steps], name
    cost.cluster_cpu = 0
    show(name, cost)
    return cost


def read(size: str, store: Path) -> dict[str, Cost]:
    subprocess.run([BUILD / "examples/steady_run", store, str(RANKS), str(PER_SECOND), str(SECONDS[size])], check=True)
    logs = [PLUGIN, "logs", "steady", "-n", "ml", "--store", str(store)]
    piped = ["sh", "-c", 'find "$0" -name "*.log.zst" -print0 | xargs -0 zstdcat | rg "$1"', str(store), PATTERN]
    end, middle = SECONDS[size] * PER_SECOND, SECONDS[size] // 2
    since, until = (f"{START + timedelta(seconds=second):%Y-%m-%dT%H:%M:%SZ}" for second in (middle, middle + 60))
    window, minute = [f"--since-time={since}", f"--until-time={until}"], range(middle * PER_SECOND, (middle + 60) * PER_SECOND)
    costs = {
        "tail": timed(f"{size}: --tail 100", [*logs, "--tail=100"], range(end - 100, end), 5 * ROUNDS),
        "window": timed(f"{size}: one minute", [*logs, *window], minute, 5 * ROUNDS),
        "search": timed(f"{size}: search", [*logs, "--include", PATTERN], MATCH, ROUNDS),
        "pipe": timed(f"{size}: zstdcat | rg", piped, MATCH, ROUNDS),
    }
    shutil.rmtree(store)
    return costs


def run() -> None:
    small, large = (read(size, STATE / "steady") for size in SECONDS)
    for name in ["tail", "window"]:
        judge(f"{name}: time on 2 GB over that on 20 MB", large[name].wall / small[name].wall, 2)
    judge("search over zstdcat | rg", large["search"].wall / large["pipe"].wall, 1)
    judge("search: peak memory on 2 GB over that on 20 MB", large["search"].memory / small["search"].memory, 1.5)
