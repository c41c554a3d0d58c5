"""The viewer in Chromium, on ten million coloured lines in 192 streams."""

import json
import re
import shutil
import statistics
import subprocess
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from cluster import OPENER, STATE, Json, wait
from measure import ROUNDS, judge, memory, run_together
from programs import BUILD, PLUGIN

RANKS, LINES = 64, 10_000_000
STORE = STATE / "viewed"
PLACE = ["train", "-n", "ml", "--store", str(STORE)]
RARE = "OutOfMemoryError"
# Runs the first argument, and answers once the second holds in a frame.
UNTIL = """const [action, test, done] = [new Function(arguments[0]), new Function(`return ${arguments[1]}`), arguments[2]];
action();
const check = () => requestAnimationFrame(() => (test() ? done() : check()));
check();"""

Post = Callable[[str, Json], Any]


@contextmanager
def browser() -> Iterator[Post]:
    log = STATE / "chromedriver.log"
    with log.open("w") as output, subprocess.Popen(["chromedriver", "--port=0"], stdout=output) as driver:
        announced = re.compile(r"successfully on port (\d+)\.")
        wait("chromedriver", lambda: announced.search(log.read_text()))
        url = f"http://127.0.0.1:{announced.findall(log.read_text())[0]}/session"

        def post(path: str, body: Json) -> Any:
            with OPENER.open(url + path, json.dumps(body).encode()) as answer:
                return json.load(answer)["value"]

        # The cluster needs root, whom Chromium's sandbox refuses.
        options = {"args": ["--headless", "--no-sandbox", "--disable-gpu", "--window-size=1400,1000"]}
        wanted = {"timeouts": {"script": 120_000}, "goog:chromeOptions": options}
        url += "/" + post("", {"capabilities": {"alwaysMatch": wanted}})["sessionId"]
        try:
            yield post
        finally:
            OPENER.open(urllib.request.Request(url, method="DELETE")).close()
            driver.terminate()


def visit(post: Post) -> dict[str, float]:
    def until(test: str, action: str = "", since: float | None = None) -> float:
        start = since or time.monotonic()
        post("/execute/async", {"script": UNTIL, "args": [action, test]})
        return time.monotonic() - start

    def search(text: str, status: str) -> float:
        action = f"document.querySelector('[type=search]').value = '{text}'; document.forms[0].requestSubmit()"
        return until(f"/^{status}$/.test(document.querySelector('.status').textContent)", action)

    start = time.monotonic()
    with subprocess.Popen([PLUGIN, "ui", *PLACE, "--no-browser", "--port=0"], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as ui:
        assert ui.stdout
        try:
            post("/url", {"url": ui.stdout.readline().decode().strip()})
            figures = {
                "first lines": until("document.querySelector('.row')", since=start),
                "verdict": until("document.querySelector('.summary')", since=start),
            }
            until("document.querySelector('.pane[aria-busy=false] .marked')")
            to_start = "document.dispatchEvent(new KeyboardEvent('keydown', {key: 'g'}))"
            figures["jump"] = until("document.querySelector('.number').textContent === '1'", to_start)
            figures["rare search"] = search(RARE, "3 matches")
            figures["count of a common word"] = search("WARN", "[\\d,]+ matches")
            figures["count of every line"] = search("step", "[\\d,]+ matches")
            return figures | {"MiB of the plugin": memory(ui.pid)}
        finally:
            ui.terminate()


def run() -> None:
    subprocess.run([BUILD / "examples/training_run", STORE, str(RANKS), str(LINES)], check=True)
    with browser() as post:
        visits = [visit(post) for _ in range(ROUNDS)]
    figures = {name: statistics.median(visit[name] for visit in visits) for name in visits[0]}
    command = [PLUGIN, "logs", *PLACE, "--include", RARE]
    figures["logs --include"] = statistics.median(run_together([(command, STATE / "found")]).wall for _ in range(ROUNDS))
    for name, value in figures.items():
        print(f"{name:26} {value:7.2f}")
    judge("seconds to the first lines", figures["first lines"], 1)
    judge("seconds to the verdict", figures["verdict"], 2)
    judge("a search over logs --include", figures["rare search"] / figures["logs --include"], 1)
    shutil.rmtree(STORE)
