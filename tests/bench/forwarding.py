"""A million stored lines forwarded over OTLP, from 100 and from 1,000 streams, to a receiver that only takes them."""

import gzip
import re
import shutil
import subprocess
import threading
import time
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from cluster import Namespace, namespace, wait
from measure import MIB, ROUNDS, Cost, cpu_seconds, judge, median, memory, show
from programs import BUILD, Operator

LINES, FEW, MANY, SECONDS = 1_000_000, 100, 1_000, 10
STEP = re.compile(rb"(rank\d+) step (\d{9}) loss ")


class Receiver(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Request)
        self.bodies: list[bytes] = []
        self.arrivals: list[float] = []
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def check(self, streams: int) -> None:
        """Every line came once, and in its stream's order."""
        counts: Counter[bytes] = Counter()
        for body in self.bodies:
            for stream, step in STEP.findall(gzip.decompress(body)):
                assert int(step) == counts[stream], (stream, step)
                counts[stream] += 1
        assert list(counts.values()) == [LINES // streams] * streams


class Request(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    server: Receiver

    def do_POST(self) -> None:
        self.server.bodies.append(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.arrivals.append(time.monotonic())
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Type: application/x-protobuf\r\nContent-Length: 0\r\n\r\n")


def forward(here: Namespace, streams: int) -> Cost:
    """The wall time is from the first request to the last. CPU and memory count from the operator's start."""
    store = here.folder / "store"
    rate = LINES // streams // SECONDS
    subprocess.run([BUILD / "examples/steady_run", store, str(streams), str(rate), str(SECONDS)], check=True)
    with Receiver() as receiver:
        flags = [f"--otlp-endpoint=http://127.0.0.1:{receiver.server_port}", "--otlp-since=2026-01-01T00:00:00Z"]
        with Operator(here, *flags, store=store) as operator:
            wait("every line", lambda: operator.metric("forwarding_records_total") >= LINES, pause=0.5)
            cost = Cost(receiver.arrivals[-1] - receiver.arrivals[0], cpu_seconds(operator.pid), memory(operator.pid))
        receiver.shutdown()
    receiver.check(streams)
    sent = f"{len(receiver.bodies)} requests, {sum(map(len, receiver.bodies)) / MIB:.0f} MiB"
    print(f"{streams} streams: {LINES / cost.wall:.0f} lines a second, {sent}", flush=True)
    shutil.rmtree(store)
    return cost


def run() -> None:
    # The namespace that `steady_run` writes to.
    with namespace("ml") as here:
        few, many = (median([forward(here, streams) for _ in range(ROUNDS)]) for streams in (FEW, MANY))
    show(f"{FEW} streams", few)
    show(f"{MANY} streams", many)
    judge("CPU for ten times the streams, over that for few", many.cpu / few.cpu, 1.5)
    judge("peak memory for ten times the streams, over that for few", many.memory / few.memory, 1.5)
