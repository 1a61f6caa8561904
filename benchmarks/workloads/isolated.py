"""Measurements that need a fresh process, with nothing else imported or allocated."""

import json
import subprocess
import sys
from pathlib import Path
from statistics import median
from time import perf_counter

from workloads.measuring import seconds
from workloads.predictions import ATTRIBUTES, OUTCOMES, with_integers


def in_fresh_process(function, *arguments):
    command = [sys.executable, "-m", __name__, function.__name__, *map(str, arguments)]
    folder = Path(__file__).resolve().parent.parent
    done = subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE)
    return json.loads(done.stdout.splitlines()[-1])


def score_arrays(n):
    # Any import of these now fails, as if they were not installed.
    sys.modules.update(dict.fromkeys(["pandas", "polars", "pyarrow"]))
    from sklearn_bop import bop_score

    columns = with_integers(int(n))

    def score():
        attributes = {name: columns[name] for name in ATTRIBUTES}
        return bop_score(*map(columns.get, OUTCOMES), group_features=attributes)

    return score(), median(seconds(score) for _ in range(5))


def audit_parquet(engine, path, clusters=None):
    from sklearn_bop import audit_predictions

    if engine == "Polars":
        import polars

        data = polars.scan_parquet(path)
    else:
        import duckdb

        data = duckdb.read_parquet(path)
    start = perf_counter()
    audit = audit_predictions(
        *OUTCOMES, group_features=ATTRIBUTES, data=data, clusters=clusters
    )
    return audit.bop, int(audit.by_group["n"].sum()), perf_counter() - start, _peak()


def _peak():
    """Return the most bytes that this process has had in memory."""
    # On Linux, getrusage would report the parent's peak if that is higher.
    if (status := Path("/proc/self/status")).exists():
        return 1024 * int(status.read_text().partition("VmHWM:")[2].split()[0])
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
