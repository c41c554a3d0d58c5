"""What processes cost, and how that is printed."""

import os
import re
import statistics
import subprocess
import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from cluster import STATE

MIB = 1 << 20
ROUNDS = int(os.environ.get("BENCH_ROUNDS", "3"))


@dataclass
class Cost:
    wall: float
    cpu: float
    memory: float = 0
    """Peak, in MiB."""
    cluster_cpu: float = 0
    """The kubelet's and the API server's."""


def cpu_seconds(pid: int) -> float:
    # What clock_getcpuclockid returns. Unlike /proc, it is finer than 10 ms.
    return time.clock_gettime((~pid << 3) | 2)


def memory(pid: int, field: str = "VmHWM") -> float:
    kibibytes = re.findall(rf"{field}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(kibibytes[0]) / 1024


def cluster_cpu() -> float:
    pids = subprocess.run(["pgrep", "-x", "kubelet|kube-apiserver"], capture_output=True, text=True).stdout.split()
    return sum(cpu_seconds(int(pid)) for pid in pids if os.readlink(f"/proc/{pid}/cwd") == str(STATE))


def run_together(commands: Iterable[tuple[list[str], Path]]) -> Cost:
    """Each command prints to its file."""
    start, before = time.monotonic(), cluster_cpu()
    children: list[tuple[subprocess.Popen[bytes], Path]] = []
    for command, path in commands:
        with path.open("wb") as output:
            # A direct child would start with this script's peak memory as its own.
            children.append((subprocess.Popen(["time", "-f%M", f"-o{path}.peak", *command], stdout=output), path))
    cost = Cost(0, 0)
    for child, path in children:
        _, status, usage = os.wait4(child.pid, 0)
        assert status == 0, f"{child.args} failed"
        cost.cpu += usage.ru_utime + usage.ru_stime
        cost.memory += int(Path(f"{path}.peak").read_text()) / 1024
    cost.wall, cost.cluster_cpu = time.monotonic() - start, cluster_cpu() - before
    return cost


def median(costs: list[Cost]) -> Cost:
    return Cost(*(statistics.median(column) for column in zip(*(vars(cost).values() for cost in costs))))


def show(name: str, cost: Cost) -> None:
    line = f"{name:26} wall {cost.wall:7.3f} s   CPU {cost.cpu:6.3f} s   memory {cost.memory:5.1f} MiB"
    print(line + (f"   kubelet and API server {cost.cluster_cpu:5.2f} s" if cost.cluster_cpu else ""), flush=True)


def judge(what: str, value: float, limit: float) -> None:
    print(f"{'met   ' if value <= limit else 'MISSED'} {what}: {value:.3g} (at most {limit:.3g})", flush=True)
