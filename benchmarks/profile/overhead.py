"""overhead.py PTXPROBE MODEL:TOOL,TOOL...: what profiles cost on the models of stock_model.py.

TOOL is stalls, profile or ncu. Name profile twice, and the quicker run is the one that found its
twins cached. One process at a time can use a GPU's counters, so the runs take turns.
"""

import json
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

MODEL = str(Path(__file__).parents[1] / "lifting" / "stock_model.py")
STEPS = 50
NCU = ["ncu", "--set", "full", "-s", "2000", "-c", "10"]  # Ten launches of about 40,000.


def run(ptxprobe: str, model: str, tool: str, turns: str) -> Any:
    command = [sys.executable, MODEL, model, "--no-kernel-times", "--steps", str(STEPS)]
    command += ["--alone", turns]
    with tempfile.NamedTemporaryFile("r") as report:
        prefix = {
            "plain": [],
            "stalls": [ptxprobe, "--stalls", "-o", report.name],
            "profile": [ptxprobe, "profile", "-o", report.name],
            "ncu": [*NCU, "--log-file", report.name],
        }[tool]
        output = subprocess.run([*prefix, *command], stdout=subprocess.PIPE, check=True).stdout
        figures = json.loads(output.splitlines()[-1])
        details = "" if tool == "ncu" else Path(report.name).read_text()
    print(model, tool, figures["seconds"], details, file=sys.stderr)
    return figures


def print_run(name: str, plain: Any, own: Any) -> None:
    def ratio(first: int) -> str:
        before, after = sum(plain["seconds"][first:]), sum(own["seconds"][first:])
        return f"{after / before:.2f}x of {before:.2f} s"

    print(
        f"{name}: the median step {own['step_s'] / plain['step_s']:.3f}x of",
        f"{plain['step_s'] * 1e3:.1f} ms; all steps {ratio(0)}; all but the first {ratio(1)};",
        "the same losses" if own["losses"] == plain["losses"] else "other losses",
        flush=True,
    )


def main() -> None:
    orders = [each.split(":") for each in sys.argv[2:]]
    runs = [(model, tool) for model, tools in orders for tool in ["plain", *tools.split(",")]]
    with tempfile.NamedTemporaryFile() as turns, ThreadPoolExecutor(len(runs)) as pool:
        results = [pool.submit(run, sys.argv[1], *each, turns.name) for each in runs]
        for (model, tool), result in zip(runs, results, strict=True):
            if tool != "plain":
                plain = results[runs.index((model, "plain"))]
                print_run(f"{model} {tool}", plain.result(), result.result())


if __name__ == "__main__":
    main()
