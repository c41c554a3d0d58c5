"""Eight finished pods of 7.8 MB, read by curl, stern, the operator, and the operator through the agent."""

import time

from cluster import SERVER, STATE, Namespace, call, namespace, wait
from measure import ROUNDS, Cost, cluster_cpu, cpu_seconds, judge, median, memory, run_together, show
from programs import STERN, Operator, Process, count_lines, start_agent

PODS, LINES = 8, 52_000
# 150 bytes a line. The pause lets the runtime drain the pipe before the exit.
SCRIPT = (
    f"awk -v pod=$JOB_COMPLETION_INDEX 'BEGIN {{ srand(pod); for (n = 1; n <= {LINES}; n++) printf "
    '"rank%d step %09d loss %.6f lr 0.000300 grad_norm %.4f tokens/s %d %s\\n", pod, n, 2 + rand(), rand(), '
    '41000 + 2000 * rand(), "model llama-7b data /mnt/shards/train precision bf16 checkpoint none ok" }\'; sleep 3'
)
EXPECTED = {f"rank{pod}".encode(): LINES for pod in range(PODS)}


def with_curl(here: Namespace, pods: list[str]) -> Cost:
    keys = [f"--{flag} {STATE}/pki/{file}" for flag, file in [("cacert", "ca.crt"), ("cert", "admin.crt"), ("key", "admin.key")]]
    curl = ["curl", "-sSf", "--noproxy", "*", "--http1.1", *(word for key in keys for word in key.split(" ", 1))]
    cost = run_together(([*curl, f"{SERVER}{here.pods}/{pod}/log?timestamps=true"], here.folder / pod) for pod in pods)
    lines = (line for pod in pods for line in (here.folder / pod).read_bytes().splitlines(keepends=True))
    texts = [line.split(b" ", 1)[1] for line in lines]
    assert count_lines(texts) == EXPECTED
    (here.folder / "served").write_bytes(b"".join(sorted(texts)))
    return cost


def check(here: Namespace, output: bytes) -> None:
    """Every line, in its stream's order, and byte for byte what curl got."""
    lines = output.splitlines(keepends=True)
    assert count_lines(lines) == EXPECTED
    assert b"".join(sorted(lines)) == (here.folder / "served").read_bytes()


def with_stern(here: Namespace) -> Cost:
    cost = run_together([([*STERN, "--no-follow", "-n", here.name], here.folder / "stern")])
    check(here, (here.folder / "stern").read_bytes())
    return cost


def with_operator(here: Namespace, agent: Process | None = None, masks: bool = True) -> tuple[Cost, float]:
    """The wall time is until the last line is readable. CPU counts from the start until the collection is Complete."""
    with Operator(here, *([f"--agent-namespace={here.name}"] if agent else [])) as operator:
        if agent:
            operator.wait_published()
        start, before = time.monotonic(), cluster_cpu()
        here.collect("backlog", "train", redactCredentials=masks)
        wait("every line", lambda: operator.metric("lines_total") >= PODS * LINES)
        wall = time.monotonic() - start
        wait("Complete", lambda: here.status("backlog").get("phase") == "Complete", pause=0.5)
        print(f"readable after {wall:.1f} s, Complete after {time.monotonic() - start:.1f} s", flush=True)
        pids = [operator.pid, *([agent.pid] if agent else [])]
        cost = Cost(wall, sum(map(cpu_seconds, pids)), sum(map(memory, pids)), cluster_cpu() - before)
        check(here, operator.plugin("logs", "backlog", "--raw"))
        for row in operator.streams("backlog"):
            assert row["source"] == ("agent" if agent else "pods/log")
            # Through pods/log, nothing shows where a flood began that was collected late.
            assert row["state"] == "Complete" or not agent and [gap["reason"] for gap in row["gaps"]] == ["StartUnconfirmed"], row
        call("DELETE", f"{here.collections}/backlog")
        return cost, operator.size_over_zstd()


def with_agent(here: Namespace, masks: bool = True) -> Cost:
    with start_agent(here) as agent:
        return with_operator(here, agent, masks)[0]


def run() -> None:
    with namespace("backlog") as here:
        here.run_job("train", PODS, [SCRIPT])
        pods = here.wait_pods(PODS, "Succeeded")
        rounds = [(with_curl(here, pods), with_stern(here), *with_operator(here), with_agent(here), with_agent(here, False)) for _ in range(ROUNDS)]
    curl, stern, ours, agent, unmasked = (median([costs[index] for costs in rounds]) for index in (0, 1, 2, 4, 5))
    for name, cost in [("curl", curl), ("stern", stern), ("operator", ours), ("operator and agent", agent), ("  with no masking", unmasked)]:
        show(name, cost)
    judge("CPU over stern's", ours.cpu / stern.cpu, 1 / 4)
    judge("wall time over curl's", ours.wall / curl.wall, 1.25)
    judge("with the agent, all CPU over stern's", (agent.cpu + agent.cluster_cpu) / (stern.cpu + stern.cluster_cpu), 1 / 10)
    judge("with the agent, our CPU seconds for a million lines", agent.cpu / (PODS * LINES / 1e6), 1)
    judge("with the agent, CPU over that with no masking", agent.cpu / unmasked.cpu, 1.1)
    judge("size over zstd -3", rounds[0][3], 1.15)
