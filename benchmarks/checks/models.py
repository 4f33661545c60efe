"""models.py PTXPROBE [MODEL:TOOL,TOOL...]...: what built-ins cost on models, and what they find.

MODEL is one of stock_model.py, perhaps with "-compiled". TOOL is a built-in, or memcheck.
"""

import json
import statistics
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

MODEL = str(Path(__file__).parents[1] / "lifting" / "stock_model.py")
DEFAULT = [
    "gpt2:nan,out-of-bounds,hang,races,memcheck",
    "gpt2-compiled:nan",
    "liger:nan,out-of-bounds,hang,races",
    "llama:nan,out-of-bounds,hang,races",
    "resnet:nan,out-of-bounds,hang,races",
]
PATIENCE_S = 600  # For a run to prepare its twins. The others wait for it.
SHORTEST_KERNEL_US = 20  # In a step. Shorter ones are noise.


def run(ptxprobe: str, model: str, tool: str, turns: str) -> Any:
    name, _, compiled = model.partition("-")
    command = [sys.executable, MODEL, name, "--turns", turns, *(["--compiled"] if compiled else [])]
    command += ["--patience", str(PATIENCE_S)]
    with tempfile.NamedTemporaryFile("r") as report:
        if tool == "memcheck":
            prefix = ["compute-sanitizer", "--log-file", "/dev/null"]
            command = [*prefix, *command, "--steps", "1", "--no-kernel-times"]
        elif tool != "plain":
            prefix = [ptxprobe, "-p", tool, "--format", "json", "-o", report.name, "--"]
            command = [*prefix, *command, "--steps", "3" if tool == "races" else "11"]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        figures = json.loads(done.stdout.splitlines()[-1]) if done.returncode == 0 else {}
        return {**figures, "lines": list(map(json.loads, report)), "errors": done.stderr}


def print_kernel_times(plain: Any, probed: Any, only_triton: bool) -> None:
    times = [
        (before, probed["kernel_us"][name], name)
        for name, before in plain["kernel_us"].items()
        if name in probed["kernel_us"] and before >= SHORTEST_KERNEL_US
        if not only_triton or name.isidentifier()
    ]
    if times:
        mean = statistics.geometric_mean(after / before for before, after, _ in times)
        worst = max(after / before for before, after, _ in times)
        print(f"  {len(times)} kernels: mean {mean:.3f}x, worst {worst:.2f}x. These add most:")
    for before, after, name in sorted(times, key=lambda each: each[0] - each[1])[:16]:
        print(f"    {after / before:.2f}x of {before:.0f} us: {name[:200]}")


def print_run(model: str, tool: str, plain: Any, probed: Any) -> None:
    if "step_s" in probed and "step_s" in plain:
        print(
            f"{model} {tool}: {probed['step_s'] / plain['step_s']:.3f}x",
            f"of {plain['step_s'] * 1e3:.1f} ms; first step {probed['first_s']:.0f} s;",
            f"losses {probed['losses'][:3]}, plain {plain['losses'][:3]}",
        )
        print_kernel_times(plain, probed, model == "liger")
    else:
        print(f"{model} {tool} failed:", probed["errors"][-2000:], plain["errors"][-2000:])
    for line in probed["lines"]:
        if line["type"] == "finding":
            print("  finding:", line["message"])
        if line["type"] == "summary":
            for gap in line["gaps"]:
                print("  gap:", gap)
            for each in line["skipped"]:
                if each["reason"] not in ("closed_library", "no_sites", "autotuning"):
                    print(f"  {each['reason']}: {each['kernel'][:80]}: {each['detail']}")
    sys.stdout.flush()


def main() -> None:
    orders = [each.split(":") for each in sys.argv[2:] or DEFAULT]
    # Without arguments, one model's runs at a time, to fit in the GPU's memory.
    for batch in [orders] if sys.argv[2:] else [[each] for each in orders]:
        runs = [(model, tool) for model, tools in batch for tool in ["plain", *tools.split(",")]]
        with tempfile.NamedTemporaryFile() as turns, ThreadPoolExecutor(len(runs)) as pool:
            started = {each: pool.submit(run, sys.argv[1], *each, turns.name) for each in runs}
            for (model, tool), result in started.items():
                if tool != "plain":
                    print_run(model, tool, started[model, "plain"].result(), result.result())


if __name__ == "__main__":
    main()
