"""overhead.py PTXPROBE MODEL:TOOL,TOOL...: what profiles cost on the models of stock_model.py.

TOOL is stalls, profile or ncu. Name profile twice to have its twins cached. One process at a time
can use a GPU's counters, so the runs take turns.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

MODEL = str(Path(__file__).parents[1] / "lifting" / "stock_model.py")
STEPS = 50
NCU_LAUNCHES = 20  # It takes hours to replay 50 steps, so this gives a lower bound.


def run(ptxprobe: str, model: str, tool: str) -> Any:
    command = [sys.executable, MODEL, model, "--no-kernel-times", "--steps", str(STEPS)]
    with tempfile.NamedTemporaryFile("r") as report:
        prefix = {
            "plain": [],
            "stalls": [ptxprobe, "--stalls", "-o", report.name],
            "profile": [ptxprobe, "profile", "-o", report.name],
            "ncu": ["ncu", "--set", "full", "-c", str(NCU_LAUNCHES), "--log-file", report.name],
        }[tool]
        output = subprocess.run([*prefix, *command], stdout=subprocess.PIPE, check=True).stdout
        if tool != "ncu":
            print(Path(report.name).read_text(), file=sys.stderr)
    return json.loads(output.splitlines()[-1])


def main() -> None:
    for model, tools in (each.split(":") for each in sys.argv[2:]):
        plain = run(sys.argv[1], model, "plain")
        for tool in tools.split(","):
            own = run(sys.argv[1], model, tool)
            print(
                f"{model} {tool}: median step {own['step_s'] / plain['step_s']:.3f}x of",
                f"{plain['step_s'] * 1e3:.1f} ms; all steps {own['all_s']:.2f} s,",
                f"{own['all_s'] / plain['all_s']:.2f}x of {plain['all_s']:.2f} s;",
                f"losses {own['losses'][:3]}, plain {plain['losses'][:3]}",
                flush=True,
            )


if __name__ == "__main__":
    main()
