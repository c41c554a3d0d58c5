"""The operator and its agents, beside Fluent Bit if BENCH_FLUENT_BIT names that program."""

import os
import statistics
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import backlog
import scale
from cluster import STATE, Namespace, call, namespace, wait
from live import delays
from measure import ROUNDS, cpu_seconds, judge, memory
from programs import Operator, count_lines, start_agent

FLUENT_BIT = os.environ.get("BENCH_FLUENT_BIT")
BURST_PODS = 24
STEADY_PODS, STEADY_CONTAINERS, LINES_A_TICK = 10, 5, 20
# Long enough for the spool to roll once, so that compressing and storing count.
STEADY_SECONDS = int(os.environ.get("BENCH_STEADY_SECONDS", "300"))
PEER_SECONDS = 60
MANY_STREAMS = 5000


class FluentBit:
    """It tails a namespace's files, rejoins their records, and writes each container's lines to a plain file."""

    def __init__(self, process: subprocess.Popen[bytes], folder: Path) -> None:
        self.pid, self.folder = process.pid, folder

    def written_bytes(self) -> int:
        return sum(file.stat().st_size for file in self.folder.iterdir())

    def count_lines(self) -> dict[bytes, int]:
        lines = (line for file in self.folder.iterdir() for line in file.read_bytes().splitlines(keepends=True))
        return count_lines(line for line in lines if line.endswith(b"\n"))


def cache_logs(here: Namespace) -> None:
    """Fluent Bit tells the kernel to drop what it has read, and each program should find the files in memory."""
    for file in STATE.glob(f"root/var/log/pods/{here.name}_*/*/*"):
        file.read_bytes()


@contextmanager
def fluent_bit(program: str, here: Namespace) -> Iterator[FluentBit]:
    cache_logs(here)
    with tempfile.TemporaryDirectory(dir=here.folder) as folder:
        files = f"{STATE}/root/var/log/pods/{here.name}_*/*/*.log"
        tail = [f"path={files}", "tag=*", "multiline.parser=cri", "read_from_head=on", "refresh_interval=1"]
        output = ["match=*", f"path={folder}", "format=template", "template={log}"]
        command = [program, "-qq", "-i", "tail", *(f"-p{it}" for it in tail), "-o", "file", *(f"-p{it}" for it in output)]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
            try:
                yield FluentBit(process, Path(folder))
            finally:
                process.kill()


@contextmanager
def ours(here: Namespace, collection: str) -> Iterator[tuple[Operator, list[int]]]:
    """The operator, and the IDs of its process and the agent's."""
    cache_logs(here)
    with start_agent(here) as agent, Operator(here, f"--agent-namespace={here.name}") as operator:
        operator.wait_published()
        here.collect(collection, "train")
        yield operator, [operator.pid, agent.pid]
        assert {row["source"] for row in operator.streams(collection)} == {"agent"}
        call("DELETE", f"{here.collections}/{collection}")


def burst() -> None:
    """CPU counts from each program's start until it has stored every line."""
    expected = {f"rank{pod}".encode(): backlog.LINES for pod in range(BURST_PODS)}
    own: list[float] = []
    peer: list[float] = []
    with namespace("burst") as here:
        here.run_job("train", BURST_PODS, [backlog.SCRIPT])
        here.wait_pods(BURST_PODS, "Succeeded")
        for _ in range(ROUNDS):
            with ours(here, "burst") as (operator, pids):
                wait("Complete", lambda: here.status("burst").get("phase") == "Complete", pause=0.5)
                own.append(sum(map(cpu_seconds, pids)))
                print(f"operator and agent: CPU {[round(cpu_seconds(pid), 3) for pid in pids]} s, {sum(map(memory, pids)):.0f} MiB")
                assert operator.count_lines("burst") == expected
                size = here.status("burst")["totals"]["bytes"]
            if FLUENT_BIT:
                with fluent_bit(FLUENT_BIT, here) as other:
                    wait("Fluent Bit's files", lambda: other.written_bytes() >= size, pause=0.2)  # noqa: B023
                    peer.append(cpu_seconds(other.pid))
                    print(f"Fluent Bit: CPU {peer[-1]:.3f} s, {memory(other.pid):.0f} MiB", flush=True)
                    assert other.count_lines() == expected
    if peer:
        judge("CPU for a burst over Fluent Bit's", statistics.median(own) / statistics.median(peer), 0.15)


def steady_script(container: int) -> str:
    """`read -t` ticks ten times a second without starting a process."""
    return (
        "trap exit TERM; mkfifo /tmp/never; exec 3<>/tmp/never; while echo; do read -t 0.1 <&3; done | "
        f"awk -v pod=$JOB_COMPLETION_INDEX 'BEGIN {{ srand(pod * 10 + {container}) }} {{ for (i = 0; i < {LINES_A_TICK}; i++) printf "
        f'"rank%d-{container} step %09d loss %.6f lr 0.000300 grad_norm %.4f tokens/s %d %s\\n", pod, ++n, 2 + rand(), rand(), '
        '41000 + 2000 * rand(), "model llama-7b data /mnt/shards/train precision bf16 checkpoint none ok"; fflush() }\' & wait'
    )


def cpu_shares(pids: list[int], seconds: int) -> list[float]:
    """The share of a core that each takes, once it has read the earlier lines."""
    time.sleep(10)
    before = [cpu_seconds(pid) for pid in pids]
    time.sleep(seconds)
    return [(cpu_seconds(pid) - start) / seconds for pid, start in zip(pids, before, strict=True)]


def steady() -> None:
    """The programs follow the same containers in turn, or Fluent Bit would drop from memory what we have yet to read."""
    streams, peer = STEADY_PODS * STEADY_CONTAINERS, None
    with namespace("steady") as here:
        here.run_job("train", STEADY_PODS, [steady_script(container) for container in range(STEADY_CONTAINERS)])
        here.wait_pods(STEADY_PODS, "Running")
        if FLUENT_BIT:
            with fluent_bit(FLUENT_BIT, here) as other:
                [peer] = cpu_shares([other.pid], PEER_SECONDS)
                print(f"Fluent Bit: {peer:.2%} of a core, {memory(other.pid):.0f} MiB", flush=True)
                assert len(other.count_lines()) == streams
        with ours(here, "live") as (operator, pids):
            wait("every stream", lambda: here.status("live").get("totals", {}).get("streams") == streams, pause=1)
            shares = cpu_shares(pids, STEADY_SECONDS)
            for name, pid, share in zip(["operator", "agent"], pids, shares, strict=True):
                print(f"{name}: {share:.2%} of a core, {memory(pid):.0f} MiB", flush=True)
            start, lines = time.monotonic(), operator.metric("lines_total")
            samples = [delay for _ in range(20) for delay in delays(operator)]
            print(f"{(operator.metric('lines_total') - lines) / (time.monotonic() - start):.0f} lines a second")
            judge("seconds until a line is readable, p99", statistics.quantiles(samples, n=100)[-1], 1)
            assert len(operator.count_lines("live")) == streams
    if peer:
        judge("CPU for steady lines over Fluent Bit's", sum(shares) / peer, 0.10)


def attach() -> None:
    """The nodes and their files are staged, and each node has a real agent."""
    with namespace("attach") as here, ExitStack() as running:
        nodes = scale.stage(here, MANY_STREAMS // scale.CONTAINERS, port=1)
        for pod in call("GET", here.pods)["items"]:
            name, uid = pod["metadata"]["name"], pod["metadata"]["uid"]
            for container in pod["spec"]["containers"]:
                folder = here.folder / str(pod["spec"]["nodeName"]) / f"{here.name}_{name}_{uid}" / str(container["name"])
                folder.mkdir(parents=True)
                (folder / "0.log").write_text(f"{scale.NOW}.000000001Z stdout F alive\n")
        agents = [running.enter_context(start_agent(here, node, here.folder / node)) for node in nodes]
        operator = running.enter_context(Operator(here, f"--agent-namespace={here.name}"))
        operator.wait_published()
        start, before = time.monotonic(), cpu_seconds(operator.pid)
        here.collect("attach", "train", "batch.volcano.sh/v1alpha1")
        wait("every stream", lambda: operator.metric("lines_total") >= MANY_STREAMS, pause=0.2)
        seconds, cpu = time.monotonic() - start, cpu_seconds(operator.pid) - before
        print(f"operator: CPU {cpu:.1f} s, {memory(operator.pid):.0f} MiB; each of {len(agents)} agents: at most {max(memory(it.pid) for it in agents):.0f} MiB")
        stored = Counter((row["source"], row["lines"], len(row["gaps"])) for row in operator.streams("attach"))
        assert stored == {("agent", 1, 0): MANY_STREAMS}, stored
        judge("seconds to attach 5,000 streams", seconds, 15)
    for node in nodes:
        call("DELETE", f"/api/v1/nodes/{node}")
