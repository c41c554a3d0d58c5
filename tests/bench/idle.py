"""1,000 collections that wait for their workloads, among 5,000 pods that are none of theirs."""

import json
import time

from cluster import IMAGE, STATE, call, namespace, wait
from measure import cpu_seconds, judge, memory
from programs import Operator

COLLECTIONS, PODS, SECONDS = 1000, 5000, 120


def count_writes() -> int:
    with (STATE / "log/audit").open() as log:
        entries = (json.loads(line) for line in log if "logcollection-operator" in line and line.endswith("\n"))
        return sum(entry["verb"] not in ("get", "list", "watch") for entry in entries)


def run() -> None:
    with namespace("idle", last=True) as here:
        spec = {"containers": [{"name": "main", "image": IMAGE}], "schedulerName": "none"}
        for index in range(PODS):
            call("POST", here.pods, {"metadata": {"name": f"other-{index}"}, "spec": spec})
        for index in range(COLLECTIONS):
            here.collect(f"idle-{index}", f"later-{index}")
        with Operator(here) as operator:

            def all_wait() -> bool:
                return all(item.get("status", {}).get("phase") == "Waiting" for item in call("GET", here.collections)["items"])

            wait("every status", all_wait, pause=2)
            time.sleep(10)
            cpu, writes = cpu_seconds(operator.pid), count_writes()
            assert writes >= COLLECTIONS, "the audit log does not show the first statuses"
            time.sleep(SECONDS)
            judge("percent of a core", (cpu_seconds(operator.pid) - cpu) / SECONDS * 100, 1)
            judge("writes to the API server", count_writes() - writes, 0)
            judge("collections that wrote to the store", len(list(operator.folder.glob("store/v1/*/*"))), 0)
            print(f"memory {memory(operator.pid, 'VmRSS'):.0f} MiB, at its peak {memory(operator.pid):.0f}")
