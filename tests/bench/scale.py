"""500 and then 5,000 streams of a line a minute, from a stand-in kubelet behind the real API server."""

import asyncio
import json
import math
import os
import resource
import ssl
import threading
import time
from collections import Counter
from datetime import UTC, datetime

from cluster import IMAGE, STATE, Namespace, call, namespace, wait
from measure import cpu_seconds, judge, memory
from programs import Operator

CONTAINERS, PODS_PER_NODE = 10, 10
# Long enough for the spool to roll once.
QUIET_SECONDS = int(os.environ.get("BENCH_QUIET_SECONDS", "330"))
BETWEEN_LINES = 60
NOW = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S}"


class Kubelet:
    """Every container has the same log."""

    def __init__(self) -> None:
        self.log, self.follows, self.loop = b"", set[asyncio.StreamWriter](), asyncio.new_event_loop()
        resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(STATE / "pki/serving.crt", STATE / "pki/serving.key")
        server = self.loop.run_until_complete(asyncio.start_server(self.answer, "127.0.0.1", 0, ssl=tls, backlog=1000))
        self.port: int = server.sockets[0].getsockname()[1]
        threading.Thread(target=self.loop.run_forever, daemon=True).start()

    def print(self, time: str) -> None:
        def append(line: bytes) -> None:
            self.log += line
            for follow in self.follows:
                follow.write(line)

        self.loop.call_soon_threadsafe(append, f"{time}.000000001Z alive\n".encode())

    async def answer(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            while b"follow=true" not in await reader.readuntil(b"\r\n\r\n"):
                writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(self.log), self.log))
            writer.write(b"HTTP/1.1 200 OK\r\n\r\n" + self.log)
            self.follows.add(writer)
            await reader.read()
        except (asyncio.IncompleteReadError, OSError):
            pass
        self.follows.discard(writer)
        writer.close()


def stage(here: Namespace, pods: int, port: int, containers: int = CONTAINERS) -> list[str]:
    """Returns the nodes."""
    head = {"apiVersion": "batch.volcano.sh/v1alpha1", "kind": "Job"}
    job = {**head, "metadata": {"name": "train"}, "spec": {"tasks": [{"name": "worker", "replicas": pods}]}}
    uid = call("POST", f"/apis/{head['apiVersion']}/namespaces/{here.name}/jobs", job)["metadata"]["uid"]
    nodes = [f"{here.name}-{index}" for index in range(math.ceil(pods / PODS_PER_NODE))]
    endpoint = {"addresses": [{"type": "InternalIP", "address": "127.0.0.1"}], "daemonEndpoints": {"kubeletEndpoint": {"Port": port}}}
    for node in nodes:
        call("POST", "/api/v1/nodes", {"metadata": {"name": node}, "spec": {"unschedulable": True}, "status": endpoint})
    names = [f"c{index}" for index in range(containers)]
    for index in range(pods):
        name, labels = f"train-worker-{index}", {"volcano.sh/job-name": "train", "volcano.sh/task-spec": "worker"}
        owner = {**head, "name": "train", "uid": uid, "controller": True}
        spec = {
            "containers": [{"name": container, "image": IMAGE} for container in names],
            "nodeName": nodes[index // PODS_PER_NODE],
            "restartPolicy": "Never",
            "tolerations": [{"operator": "Exists"}],
            "terminationGracePeriodSeconds": 0,
        }
        call("POST", here.pods, {"metadata": {"name": name, "labels": labels, "ownerReferences": [owner]}, "spec": spec})
        running = {"state": {"running": {"startedAt": f"{NOW}Z"}}, "image": IMAGE, "imageID": "", "ready": True, "restartCount": 0}
        statuses = [{"name": container, "containerID": f"virtual://{name}-{container}", **running} for container in names]
        call("PATCH", f"{here.pods}/{name}/status", {"status": {"phase": "Running", "containerStatuses": statuses}})
    return nodes


def measure(streams: int) -> tuple[float, float]:
    """CPU seconds and KiB of peak memory, for each stream, over those of an operator with none."""
    kubelet, lines = Kubelet(), 1 + (QUIET_SECONDS - 1) // BETWEEN_LINES
    kubelet.print(NOW)
    with namespace(f"scale-{streams}") as here:
        nodes = stage(here, streams // CONTAINERS, kubelet.port)
        with Operator(here) as operator:
            idle, startup, start = memory(operator.pid), cpu_seconds(operator.pid), time.monotonic()
            here.collect("scale", "train", "batch.volcano.sh/v1alpha1")
            wait("every stream", lambda: operator.metric("lines_total") >= streams, pause=1)
            attached, attaching = time.monotonic() - start, cpu_seconds(operator.pid) - startup
            for _ in range(lines - 1):
                time.sleep(BETWEEN_LINES)
                kubelet.print(f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S}")
            time.sleep(QUIET_SECONDS - (lines - 1) * BETWEEN_LINES)
            cpu, peak = cpu_seconds(operator.pid) - startup, memory(operator.pid)
            status, puts = len(json.dumps(here.status("scale"))), operator.metric('store_request_duration_seconds_count{operation="put"}')
            assert any(operator.folder.glob("store/v1/*/*/*/packs/*")), "the spool has not rolled"
            stored = Counter((row["lines"], *(gap["reason"] for gap in row["gaps"])) for row in operator.streams("scale"))
            assert stored == {(lines,): streams}, f"streams by their number of lines and their gaps: {stored}"
            read = Counter(operator.plugin("logs", "scale", "--raw").splitlines())
            assert read == {b"alive": lines * streams}, read
        print(f"{streams} streams: attached in {attached:.1f} s for {attaching:.2f} s of CPU, then {cpu - attaching:.2f} s in {QUIET_SECONDS} s; {peak:.0f} MiB, from {idle:.0f}")
        print(f"{puts:.0f} requests wrote to the store, those for the pods' facts included")
        judge("KiB of status", status / 1024, 64)
        judge("store writes for each 20 streams", puts / (streams / 20), 1)
    for node in nodes:
        call("DELETE", f"/api/v1/nodes/{node}")
    return cpu / streams, (peak - idle) * 1024 / streams


def run() -> None:
    (few_cpu, few_memory), (cpu, each) = measure(500), measure(5000)
    judge("CPU for each of 5,000 streams over that for each of 500", cpu / few_cpu, 1)
    judge("memory for each of 5,000 over that for each of 500", each / few_memory, 1)
    judge("KiB for each stream", each, 100)
