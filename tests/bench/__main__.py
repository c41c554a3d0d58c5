"""The benchmarks of docs/performance.md. `make bench` runs them inside the test cluster's network."""

import sys
from collections.abc import Callable

import agents
import backlog
import cluster
import diagnosing
import following
import forwarding
import idle
import live
import month
import namespaces
import reading
import runs
import scale
import searching
import viewing

CASES: dict[str, Callable[[], None]] = {
    "backlog": backlog.run,
    "live": live.run,
    "burst": agents.burst,
    "steady": agents.steady,
    "attach": agents.attach,
    "reading": reading.run,
    "scale": scale.run,
    "month": month.run,
    "runs": runs.run,
    "searching": searching.run,
    "diagnosing": diagnosing.run,
    "viewing": viewing.run,
    "following": following.run,
    "forwarding": forwarding.run,
    "namespaces": namespaces.run,
    "idle": idle.run,
}

chosen = sys.argv[1:] or list(CASES)
if unknown := [name for name in chosen if name not in CASES]:
    sys.exit(f"there is no benchmark {unknown[0]}; there are {', '.join(CASES)}")
cluster.install()
for name in (name for name in CASES if name in chosen):
    print(f"\n== {name}", flush=True)
    CASES[name]()
