"""Run the benchmarks one after another, and write their tables.

Each one's tables go to `out/benchmarks/NAME.md`. A full run also puts them in docs/benchmarks.md,
wherever that has a table with the same titles.

A quick run shows only that the scripts work. It makes its own data from the demo's survey. A script
that needs a particular survey is then only imported.
"""

import argparse
import re
import shlex
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import polars as pl
from harness import DEMO, ROOT, hide, read
from sklearn.datasets import load_digits

PAGE, OUT = ROOT / "docs/benchmarks.md", ROOT / "out/benchmarks"
TABLE = re.compile(r"^(\|.*\n)(?:\|.*\n)+", re.M)


class Benchmark(NamedTuple):
    """A script, its arguments in a full run, and those in a quick one. `{}` is the data folder."""

    script: str
    full: str
    quick: str = "--help"


BENCHMARKS = {
    "first-runs": Benchmark("first_runs", "{}/first_runs/cases"),
    "bias": Benchmark("bias", ""),
    "accuracy": Benchmark("accuracy", "{}/scoreboard", "{}/scoreboard --seeds 1"),
    "ablation": Benchmark("ablation", "{}/scoreboard", "{}/scoreboard --seeds 1"),
    "analyses": Benchmark("analyses", "{}/analyses", "{}/analyses --seeds 1"),
    "more-tables": Benchmark("analyses", ""),
    "relationships": Benchmark("relationships", "{}/data/surveys"),
    "intervals": Benchmark("intervals", "{}/data/surveys"),
    "assumptions": Benchmark("assumptions", "", "--samples 2 --only linear"),
    "clusters": Benchmark("clusters", "{}/data/surveys"),
    "letters": Benchmark("banners", "{}/data/surveys --only letters"),
    "raked-intervals": Benchmark("banners", "{}/data/surveys --only coverage"),
    "banner-speed": Benchmark("banners", "{}/data/surveys --only speed"),
    "routing": Benchmark("routing", "{}/data"),
    "rules": Benchmark("rules", "{}/data/surveys"),
    "screening": Benchmark("screening", "{}"),
    "classification": Benchmark("classification", "{}/data/surveys"),
    "solver": Benchmark("solver", "{}/data", "{}/data --rows 40"),
    "paper": Benchmark(
        "paper", "{}/data/binary --large mnist --out docs/images", "--rows 60 --shares 0.3 --out {}"
    ),
    "sparse": Benchmark("sparse", ""),
    "speed": Benchmark("speed", "{} --only peers", "{} --only small_tables"),
    "starting": Benchmark("speed", "{} --only first_run"),
    "one-at-a-time": Benchmark("speed", "{} --only one_respondent busy"),
    "growth": Benchmark("scale", "{}/data/surveys --only tenfold"),
    "scale": Benchmark("scale", "{}/data/surveys --only in_pieces limit blocked_vote"),
    "faults": Benchmark("faults", ""),
    "remote": Benchmark("remote", "{}/data/surveys"),
}


def stand_ins(folder: Path) -> None:
    """Lay out a small data folder, from the demo's survey and scikit-learn's digits."""
    truth = read(DEMO).drop_nulls()[:500].drop("id", strict=False).with_row_index("id")
    masked = truth.with_columns(hide(truth.drop("id"), 0.2))
    peers = pl.DataFrame({"case": ["demo.mcar20", "demo.mar"], "peer": "none"})
    tables = {
        "scoreboard/cases/demo.truth": truth,
        "scoreboard/cases/demo.mcar20": masked,
        "scoreboard/cases/demo.mar": masked,
        "scoreboard/peers": peers.with_columns(accuracy=0.0, share_error=0.0, crosstab_error=0.0),
        "analyses/cases/demo.truth": truth.select("id", "age", "gender", "height", "weight"),
        "data/surveys/marketing": truth.drop("id"),
    }
    for name, table in tables.items():
        table.write_csv(_made(folder / f"{name}.csv"))
    pixels, labels = load_digits(return_X_y=True)
    np.savez(_made(folder / "data/binary/mnist.npz"), X=pixels > 7, y=labels)


def _made(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def tables(script: str, arguments: str, folder: Path) -> str:
    words = (word.format(folder) for word in shlex.split(arguments))
    command = [sys.executable, ROOT / f"benchmarks/{script}.py", *words]
    return subprocess.check_output(command, cwd=ROOT, text=True)


def publish(text: str) -> None:
    """Put each table in the place of the page's table with the same titles, if it has one."""
    new = {table[1]: table[0] for table in TABLE.finditer(text)}
    PAGE.write_text(TABLE.sub(lambda old: new.get(old[1], old[0]), PAGE.read_text()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("folder", type=Path, nargs="?", help="laid out as docs/benchmarks.md says")
    source.add_argument("--quick", action="store_true")
    parser.add_argument("--only", choices=BENCHMARKS, nargs="+", default=list(BENCHMARKS))
    arguments = parser.parse_args()
    if arguments.quick:
        with TemporaryDirectory() as scratch:
            stand_ins(Path(scratch))
            runs = {(BENCHMARKS[name].script, BENCHMARKS[name].quick) for name in arguments.only}
            for run in sorted(runs):
                tables(*run, Path(scratch))
        return
    for name in arguments.only:
        print(name, flush=True)
        text = tables(BENCHMARKS[name].script, BENCHMARKS[name].full, arguments.folder.absolute())
        _made(OUT / f"{name}.md").write_text(text)
        publish(text)


if __name__ == "__main__":
    main()
