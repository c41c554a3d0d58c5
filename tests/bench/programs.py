"""Our programs, from the release build, and the check of what they stored."""

import json
import os
import re
import subprocess
import tempfile
from collections.abc import Iterable
from pathlib import Path
from types import TracebackType
from typing import Self

from cluster import OPENER, REPOSITORY, SERVER, STATE, Json, Namespace, kubectl, wait

BUILD = Path(os.environ.get("CARGO_TARGET_DIR", REPOSITORY / "target")) / "release"
PLUGIN = str(BUILD / "kubectl-logcollection")
STERN = ["stern", ".", "--output=raw", "--only-log-lines", "--max-log-requests=500"]
# What the writers print: a stream's name, a number from 1, and measurements.
LINE = re.compile(rb"(\S+) step (\d{9}) loss \d\.\d{6} lr 0\.000300 grad_norm \d\.\d{4} tokens/s \d{5} .{60,}\n")


def count_lines(lines: Iterable[bytes]) -> dict[bytes, int]:
    """For each stream. Every line must be whole, and the one after the last of its stream."""
    last: dict[bytes, int] = {}
    for line in lines:
        found = LINE.fullmatch(line)
        assert found and int(found[2]) == last.get(found[1], 0) + 1, f"unexpected: {line!r}"
        last[found[1]] = int(found[2])
    return last


class Process:
    """`logcollection-operator`, under the permissions that config/ gives it, until the `with` block ends."""

    def __init__(self, namespace: Namespace, account: tuple[str, str], *args: str) -> None:
        self.namespace = namespace
        self.folder = Path(tempfile.mkdtemp(dir=namespace.folder))
        token = kubectl("create", "token", "-n", *account).strip()
        config = {
            "current-context": "c",
            "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u", "namespace": namespace.name}}],
            "clusters": [{"name": "c", "cluster": {"server": SERVER, "certificate-authority": f"{STATE}/pki/ca.crt"}}],
            "users": [{"name": "u", "user": {"token": token}}],
        }
        (self.folder / "kubeconfig").write_text(json.dumps(config))
        command = [BUILD / "logcollection-operator", *args, "--listen=127.0.0.1:0", "--metrics-listen=127.0.0.1:0"]
        log = self.folder / "log"
        with log.open("w") as output:
            self.process = subprocess.Popen(command, cwd=self.folder, env={"KUBECONFIG": "kubeconfig"}, stderr=output)
        self.pid = self.process.pid
        announced = re.compile(r"serving metrics address=(\S+)\s")
        wait("the metrics' address", lambda: announced.search(log.read_text()))
        self.address = announced.findall(log.read_text())[0]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: type | None, __: BaseException | None, ___: TracebackType | None) -> None:
        self.process.terminate()
        self.process.wait()

    def metric(self, series: str) -> float:
        """The sum of those that match this pattern."""
        with OPENER.open(f"http://{self.address}/metrics") as answer:
            return sum(map(float, re.findall(rf"^logcollection_{series}(?:{{.*}})? (\S+)$", answer.read().decode(), re.M)))


class Operator(Process):
    def __init__(self, namespace: Namespace, *args: str, store: Path | str = "store") -> None:
        account = ("logcollection-system", "logcollection-operator")
        kubectl("delete", "-n", namespace.name, "lease", "logcollection-operator", "--ignore-not-found")
        super().__init__(namespace, account, "run", f"--store={store}", "--namespace", namespace.name, *args)
        wait("the operator", lambda: self.metric("ready"))

    def wait_published(self) -> None:
        """Agents answer only once they know its key."""
        kubectl("wait", "-n", self.namespace.name, "--for=create", "lease/logcollection-operator")

    def plugin(self, *args: str) -> bytes:
        ran = subprocess.run([PLUGIN, *args, "--store", self.folder / "store", "-n", self.namespace.name], capture_output=True)
        assert ran.returncode == 0, ran.stderr
        return ran.stdout

    def streams(self, collection: str) -> list[Json]:
        return json.loads(self.plugin("streams", collection, "-o", "json"))

    def count_lines(self, collection: str) -> dict[bytes, int]:
        return count_lines(self.plugin("logs", collection, "--raw").splitlines(keepends=True))

    def size_over_zstd(self) -> float:
        """Against `zstd -3` of each stream's records in one piece. Commits count too."""
        store = self.folder / "store/v1"
        streams = {chunk.parent for chunk in store.rglob("*.log.zst")}
        whole = (subprocess.check_output("zstdcat *.log.zst | zstd -3", shell=True, cwd=folder) for folder in streams)
        return sum(file.stat().st_size for file in store.rglob("*") if file.is_file()) / sum(map(len, whole))


def start_agent(namespace: Namespace, node: str = "node", logs: Path = STATE / "root/var/log/pods") -> Process:
    shipped = (REPOSITORY / "config/agent/objects/agent-rbac.yaml").read_text()
    moved = shipped.replace("namespace: logcollection-agent", f"namespace: {namespace.name}")
    kubectl("apply", "-n", namespace.name, "-f", "-", text=moved.replace("\n  namespace: logcollection-system", ""))
    kubectl("delete", "-n", namespace.name, "lease", node, "--ignore-not-found")
    args = [f"--node={node}", "--pod-ip=127.0.0.1", f"--log-dir={logs}"]
    agent = Process(namespace, (namespace.name, "logcollection-agent"), "agent", *args, "--operator-namespace", namespace.name)
    kubectl("wait", "-n", namespace.name, "--for=create", f"lease/{node}")
    return agent
