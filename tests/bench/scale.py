"""500 and then 5,000 quiet streams, from a stand-in kubelet behind the real API server."""

import asyncio
import json
import os
import resource
import ssl
import threading
import time
from datetime import UTC, datetime

from cluster import IMAGE, STATE, Namespace, call, namespace, wait
from measure import cpu_seconds, judge, memory
from programs import Operator

CONTAINERS, PODS_PER_NODE = 10, 10
# Long enough for the spool to roll once.
QUIET_SECONDS = int(os.environ.get("BENCH_QUIET_SECONDS", "330"))
NOW = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S}"


async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    """Every log is one line. A follow then stays open."""
    line = f"{NOW}.000000001Z started\n".encode()
    try:
        while b"follow=true" not in await reader.readuntil(b"\r\n\r\n"):
            writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(line), line))
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n" + line)
        await reader.read()
    except (asyncio.IncompleteReadError, OSError):
        pass
    writer.close()


def start_kubelet() -> int:
    """Returns its port."""
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    tls, loop = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), asyncio.new_event_loop()
    tls.load_cert_chain(STATE / "pki/serving.crt", STATE / "pki/serving.key")
    server = loop.run_until_complete(asyncio.start_server(answer, "127.0.0.1", 0, ssl=tls, backlog=1000))
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return server.sockets[0].getsockname()[1]


def stage(here: Namespace, pods: int, port: int) -> list[str]:
    """Returns the nodes."""
    head = {"apiVersion": "batch.volcano.sh/v1alpha1", "kind": "Job"}
    job = {**head, "metadata": {"name": "train"}, "spec": {"tasks": [{"name": "worker", "replicas": pods}]}}
    uid = call("POST", f"/apis/{head['apiVersion']}/namespaces/{here.name}/jobs", job)["metadata"]["uid"]
    nodes = [f"{here.name}-{index}" for index in range(pods // PODS_PER_NODE)]
    endpoint = {"addresses": [{"type": "InternalIP", "address": "127.0.0.1"}], "daemonEndpoints": {"kubeletEndpoint": {"Port": port}}}
    for node in nodes:
        call("POST", "/api/v1/nodes", {"metadata": {"name": node}, "spec": {"unschedulable": True}, "status": endpoint})
    names = [f"c{index}" for index in range(CONTAINERS)]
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


def measure(streams: int, port: int) -> tuple[float, float]:
    """CPU seconds and KiB of peak memory, for each stream, over those of an operator with none."""
    with namespace(f"scale-{streams}") as here:
        nodes = stage(here, streams // CONTAINERS, port)
        with Operator(here) as operator:
            idle, start = memory(operator.pid), time.monotonic()
            here.collect("scale", "train", "batch.volcano.sh/v1alpha1")
            wait("every stream", lambda: operator.metric("lines_total") >= streams, pause=1)
            attached, attaching = time.monotonic() - start, cpu_seconds(operator.pid)
            time.sleep(QUIET_SECONDS)
            cpu, peak = cpu_seconds(operator.pid), memory(operator.pid)
            status, chunks = len(json.dumps(here.status("scale"))), len(list(operator.folder.rglob("*.log.zst")))
            assert operator.plugin("logs", "scale", "--raw") == b"started\n" * streams
        print(f"{streams} streams: attached in {attached:.1f} s for {attaching:.2f} s of CPU, then {cpu - attaching:.2f} s in {QUIET_SECONDS} s; {peak:.0f} MiB, from {idle:.0f}")
        judge("KiB of status", status / 1024, 64)
        judge("uploads for each stream", chunks / streams, 1)
    for node in nodes:
        call("DELETE", f"/api/v1/nodes/{node}")
    return cpu / streams, (peak - idle) * 1024 / streams


def run() -> None:
    port = start_kubelet()
    (few_cpu, few_memory), (cpu, each) = measure(500, port), measure(5000, port)
    judge("CPU for each of 5,000 streams over that for each of 500", cpu / few_cpu, 1)
    judge("memory for each of 5,000 over that for each of 500", each / few_memory, 1)
    judge("KiB for each stream", each, 100)
