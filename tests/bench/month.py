"""512 live streams on their first day and on their thirtieth.

The operator attaches to them. `age_run` then writes days of rolls to its archive in simulated time, and the operator
starts again on the result.
"""

import json
import os
import shutil
import statistics
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

from cluster import STATE, Namespace, call, namespace, wait
from measure import (
    MIB,
    ROUNDS,
    Cost,
    cpu_seconds,
    judge,
    median,
    memory,
    run_together,
    show,
)
from programs import BUILD, PLUGIN, Operator
from scale import NOW, Kubelet, stage

STREAMS, ROLLS_PER_DAY = 512, 288
DAYS = int(os.environ.get("BENCH_DAYS", "30"))
LINES_PER_ROLL = int(os.environ.get("BENCH_LINES_PER_ROLL", "1"))
# Costs rise and fall with each checkpoint and each merge, so they are averaged over as many rolls as those take.
SAMPLES = 8


@dataclass
class Day:
    writing: Cost
    writes_per_roll: float
    objects: int
    disk_over_zstd: float
    restart: Cost
    streams: Cost
    tail: Cost


def age(store: Path, rolls: int) -> tuple[Cost, int]:
    """Returns the number of writes too."""
    # The operator gives itself the same settings.
    heap = ["MALLOC_ARENA_MAX=1", f"MALLOC_MMAP_THRESHOLD_={8 * MIB}", f"MALLOC_TRIM_THRESHOLD_={4 * MIB}"]
    program = ["env", *heap, str(BUILD / "examples/age_run")]
    cost = run_together([([*program, str(store), str(rolls), str(LINES_PER_ROLL)], STATE / "aged")])
    return cost, int((STATE / "aged").read_text())


def plugin(here: Namespace, store: Path, *args: str) -> tuple[Cost, bytes]:
    command = [PLUGIN, *args, "--store", str(store), "-n", here.name]
    cost = median([run_together([(command, STATE / "read")]) for _ in range(ROUNDS)])
    cost.cluster_cpu = 0
    return cost, (STATE / "read").read_bytes()


def restart(here: Namespace, store: Path, kubelet: Kubelet) -> Cost:
    """Until it follows every stream again and its status is current."""
    wait("the last operator's connections to close", lambda: not kubelet.follows)
    start = time.monotonic()
    with Operator(here, store=store) as operator:
        wait("every stream", lambda: len(kubelet.follows) == STREAMS == operator.metric('streams{[^}]*state="Live"}'), pause=0.2)
        return Cost(time.monotonic() - start, cpu_seconds(operator.pid), memory(operator.pid))


def zstd_of_records(here: Namespace, store: Path, lines: int) -> int:
    """The size of each stream's records in one piece, at level 3. It also checks that every line is there, in order."""
    size = 0
    for pod in range(STREAMS):
        command = [PLUGIN, "logs", "month", f"--pod=train-worker-{pod}", "--timestamps", "--store", str(store), "-n", here.name]
        printed = [line.split(b" ", 1) for line in subprocess.check_output(command).splitlines(keepends=True)]
        assert [text.split()[:2] for _, text in printed] == [[b"alive"]] + [[b"step", b"%d" % step] for step in range(lines)]
        size += len(subprocess.check_output(["zstd", "-3"], input=b"".join(stamp + b" - F " + text for stamp, text in printed)))
    return size


def mean(costs: list[Cost]) -> Cost:
    return Cost(*(statistics.mean(column) for column in zip(*(vars(cost).values() for cost in costs))))


def measure(here: Namespace, start: Path, kubelet: Kubelet, days: int) -> Day:
    store, rolls = shutil.copytree(start, here.folder / f"day-{days}"), days * ROLLS_PER_DAY
    writing, writes = age(store, rolls)
    entries = list(store.rglob("*"))
    disk = sum(entry.stat().st_blocks * 512 for entry in entries)
    ratio = disk / zstd_of_records(here, store, rolls * LINES_PER_ROLL)
    restarts, listings, tails = [], [], []
    for _ in range(SAMPLES):
        age(store, 1)
        restarts.append(restart(here, store, kubelet))
        cost, printed = plugin(here, store, "streams", "month", "-o", "json")
        assert [(row["state"], row["gaps"]) for row in json.loads(printed)] == [("Live", [])] * STREAMS
        listings.append(cost)
        cost, printed = plugin(here, store, "logs", "month", "--tail=10")
        assert len(printed.splitlines()) == 10 * STREAMS
        tails.append(cost)
    day = Day(writing, writes / rolls, len(entries), ratio, mean(restarts), mean(listings), mean(tails))
    print(f"day {days}: {day.objects} files and folders, {disk / MIB:.1f} MiB of disk, {day.writes_per_roll:.1f} writes a roll")
    writing.cluster_cpu = 0
    for name in ["writing", "restart", "streams", "tail"]:
        show(f"  {name}", getattr(day, name))
    return day


def run() -> None:
    kubelet = Kubelet()
    kubelet.print(NOW)
    with namespace("month") as here:
        nodes = stage(here, STREAMS, kubelet.port, containers=1)
        with Operator(here, store=here.folder / "start") as operator:
            here.collect("month", "train", "batch.volcano.sh/v1alpha1")
            wait("every stream", lambda: operator.metric("lines_total") >= STREAMS, pause=1)
        first, last = (measure(here, here.folder / "start", kubelet, days) for days in (1, DAYS))
    for node in nodes:
        call("DELETE", f"/api/v1/nodes/{node}")
    for name in ["writing", "restart"]:
        young, old = getattr(first, name).memory, getattr(last, name).memory
        judge(f"{name}: peak MiB on day {DAYS}", old, 128)
        judge(f"{name}: peak memory on day {DAYS} over that on day 1", old / young, 1.25)
    judge("files and folders", last.objects, 30_000)
    judge("disk over zstd -3 of the records", last.disk_over_zstd, 2)
    judge("store writes in a roll for each 20 streams", last.writes_per_roll / (STREAMS / 20), 1)
    for name in ["restart", "streams", "tail"]:
        judge(f"{name}: CPU on day {DAYS} over that on day 1", getattr(last, name).cpu / getattr(first, name).cpu, 2)
        judge(f"{name}: time on day {DAYS} over that on day 1", getattr(last, name).wall / getattr(first, name).wall, 2)
