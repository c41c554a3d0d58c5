"""100 running containers at 10 lines a second each, followed by stern and by the operator."""

import random
import statistics
import subprocess
import time
from datetime import datetime

from cluster import Namespace, call, namespace, wait
from measure import ROUNDS, Cost, cluster_cpu, cpu_seconds, judge, median, memory, show
from programs import STERN, Operator, count_lines

PODS, CONTAINERS, SECONDS = 20, 5, 30
STREAMS = PODS * CONTAINERS
# The operator's spell is this long, so that it includes compressing and storing its lines.
ROLL_SECONDS = 300


def script(container: int, lines: int = 10**9) -> str:
    """`read -t` pauses without starting a process."""
    return (
        f"trap exit TERM; mkfifo /tmp/never; exec 3<>/tmp/never; while [ $((n)) -lt {lines} ]; do printf "
        f"'rank%d-{container} step %09d loss 2.%06d lr 0.000300 grad_norm 0.%04d tokens/s %d %s\\n' "
        "$JOB_COMPLETION_INDEX $((n += 1)) $((RANDOM * 30)) $((RANDOM % 10000)) $((41000 + RANDOM % 2000)) "
        "'model llama-7b data /mnt/shards/train precision bf16 checkpoint none'; read -t 0.1 <&3; done; sleep 3"
    )


def follow_for_a_while(pid: int, attached_in: float, seconds: int = SECONDS) -> Cost:
    """`wall` is the time to attach. CPU is for each `SECONDS` of the steady spell after the earlier lines have been read."""
    time.sleep(5)
    own, others = cpu_seconds(pid), cluster_cpu()
    time.sleep(seconds)
    share = SECONDS / seconds
    return Cost(attached_in, (cpu_seconds(pid) - own) * share, memory(pid), (cluster_cpu() - others) * share)


def with_stern(here: Namespace) -> Cost:
    path, start, seen = here.folder / "stern", time.monotonic(), set[bytes]()
    with path.open("wb") as output, path.open("rb") as printed, subprocess.Popen([*STERN, "-n", here.name], stdout=output) as stern:

        def has_all() -> bool:
            seen.update(line.split()[0] for line in printed if b" step 000000001 " in line)
            return len(seen) >= STREAMS

        wait("stern to attach", has_all)
        cost = follow_for_a_while(stern.pid, time.monotonic() - start)
        stern.terminate()
    assert len(count_lines(path.read_bytes().splitlines(keepends=True)[:-1])) == STREAMS
    return cost


def delays(operator: Operator) -> list[float]:
    """The age of each stream's newest readable line. No line that is still unreadable is older."""
    time.sleep(random.uniform(0, 0.5))
    rows, answered = operator.streams("live"), time.time()
    return [answered - datetime.fromisoformat(row["lastOutput"]).timestamp() for row in rows]


def with_operator(here: Namespace) -> tuple[Cost, float]:
    with Operator(here) as operator:
        start = time.monotonic()
        here.collect("live", "train")
        wait("a line", lambda: operator.metric("lines_total"))
        wait("every stream", lambda: sum(row["lines"] > 0 for row in operator.streams("live")) == STREAMS, pause=0.2)
        cost = follow_for_a_while(operator.pid, time.monotonic() - start, ROLL_SECONDS)
        assert len(list(operator.folder.rglob("*.log.zst"))) == STREAMS
        samples = [delay for _ in range(20) for delay in delays(operator)]
        assert len(operator.count_lines("live")) == STREAMS
        call("DELETE", f"{here.collections}/live")
        return cost, statistics.quantiles(samples, n=100)[-1]


def size_of_slow_streams(pods: int, containers: int, roll_seconds: int) -> float:
    """They print for a minute and roll often, as those of a long job would."""
    with namespace(f"slow-{roll_seconds}") as here, Operator(here, f"--roll-after={roll_seconds}s") as operator:
        here.collect("slow", "train")
        here.run_job("train", pods, [script(container, lines=600) for container in range(containers)])
        wait("Complete", lambda: here.status("slow").get("phase") == "Complete", pause=1)
        assert list(operator.count_lines("slow").values()) == [600] * pods * containers
        return operator.size_over_zstd()


def run() -> None:
    with namespace("live") as here:
        here.run_job("train", PODS, [script(container) for container in range(CONTAINERS)])
        here.wait_pods(PODS, "Running")
        rounds = [(with_stern(here), *with_operator(here)) for _ in range(ROUNDS)]
    stern, ours = (median([costs[index] for costs in rounds]) for index in (0, 1))
    show("stern", stern)
    show("operator", ours)
    judge("CPU over stern's", ours.cpu / stern.cpu, 1 / 3)
    judge("peak memory over stern's", ours.memory / stern.memory, 1)
    judge("time to attach over stern's", ours.wall / stern.wall, 1 / 5)
    judge("seconds until a line is readable, p99", statistics.median(costs[2] for costs in rounds), 1)
    judge("size over zstd -3, 20 streams of 100 lines between rolls", size_of_slow_streams(4, 5, 10), 1.15)
    judge("size over zstd -3, 2 streams of 10 lines between rolls", size_of_slow_streams(1, 2, 1), 1.15)
