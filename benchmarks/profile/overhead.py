"""overhead.py PTXPROBE MODEL:TOOL,TOOL...: what profiles cost on the models of stock_model.py.

TOOL is stalls, profile or ncu. Name profile twice, and the second run finds its twins cached. The
plain program runs twice too, and only its second run counts, which finds its files in memory.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

MODEL = str(Path(__file__).parents[1] / "lifting" / "stock_model.py")
STEPS = 49  # After two others. So 50 follow the first, which sets the libraries up.
NCU = ["ncu", "--set", "full", "-s", "2000", "-c", "10"]  # Ten launches of about 40,000.


def run(ptxprobe: str, model: str, tool: str) -> Any:
    command = [sys.executable, MODEL, model, "--no-kernel-times", "--steps", str(STEPS)]
    with tempfile.NamedTemporaryFile("r") as report:
        prefix = {
            "plain": [],
            "stalls": [ptxprobe, "--stalls", "-o", report.name],
            "profile": [ptxprobe, "profile", "-o", report.name],
            "ncu": [*NCU, "--log-file", report.name],
        }[tool]
        start = time.perf_counter()
        output = subprocess.run([*prefix, *command], stdout=subprocess.PIPE, check=True).stdout
        figures = {"whole_s": time.perf_counter() - start, **json.loads(output.splitlines()[-1])}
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
        f"the whole command {own['whole_s'] / plain['whole_s']:.2f}x of {plain['whole_s']:.1f} s;",
        "the same losses" if own["losses"] == plain["losses"] else "other losses",
        flush=True,
    )


def main() -> None:
    for model, tools in (each.split(":") for each in sys.argv[2:]):
        run(sys.argv[1], model, "plain")
        plain = run(sys.argv[1], model, "plain")
        for tool in tools.split(","):
            print_run(f"{model} {tool}", plain, run(sys.argv[1], model, tool))


if __name__ == "__main__":
    main()
