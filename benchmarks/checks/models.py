"""What built-ins cost on models, and what they find.

A run is MODEL:TOOL,TOOL... MODEL is one of stock_model.py, perhaps with "-compiled". TOOL is a
built-in, `trigger`, `warp-timeline+trace`, `memcheck` or `ncu`.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).parents[1]))
from bench.modules import without_events

MODEL = str(Path(__file__).parents[1] / "lifting" / "stock_model.py")
DEFAULT = [
    "gpt2:nan,out-of-bounds,hang,races,memcheck",
    "gpt2-compiled:nan",
    "liger:nan,out-of-bounds,hang,races",
    "llama:nan,out-of-bounds,hang,races",
    "resnet:nan,out-of-bounds,hang,races",
]
SHORTEST_KERNEL_US = 20  # In a step. Shorter ones are noise.
# The rest of these two only prepares their inputs, in PyTorch's kernels.
KERNELS = {"liger": "^(_[a-y]|liger_|element_mul)", "attention": "flash_"}
RARE_TRIGGER = """{name: p, at: memory, capture: [addr],
    when: 'space == "global" && (has(value) ? isnan(value) : addr == 0)'}"""
PEERS = {
    "memcheck": "compute-sanitizer --log-file /dev/null",
    "ncu": "ncu --clock-control none --cache-control none --section InstructionStats"
    " --log-file /dev/null",
}


def probe_options(ptxprobe: Path, tool: str, folder: Path) -> list[str]:
    if tool == "trigger":
        return ["-e", RARE_TRIGGER]
    if tool == "warp-timeline":
        return without_events(ptxprobe.resolve().parents[1], tool, folder)
    builtin, _, traced = tool.partition("+")
    return ["-p", builtin, *(["--trace", os.devnull] if traced else [])]


def run(options: argparse.Namespace, model: str, tool: str, arguments: list[str]) -> Any:
    name, _, compiled = model.partition("-")
    command = [sys.executable, MODEL, name, *arguments, *(["--compiled"] if compiled else [])]
    command += ["--patience", str(options.patience)]
    with tempfile.NamedTemporaryFile("r") as report, tempfile.TemporaryDirectory() as folder:
        if tool in PEERS:
            prefix = PEERS[tool].split()
            if name in KERNELS:
                pattern = KERNELS[name]
                is_ncu = tool == "ncu"
                prefix += ["--kernel-name", f"regex:{pattern}" if is_ncu else f"regex={pattern}"]
            command = [*prefix, *command, "--steps", "1", "--no-kernel-times"]
        elif tool != "plain":
            probes = probe_options(Path(options.ptxprobe), tool, Path(folder))
            probes += ["--kernel", "regex:" + KERNELS[name]] if name in KERNELS else []
            prefix = [options.ptxprobe, *probes, "--format", "json", "-o", report.name, "--"]
            command = [*prefix, *command, "--steps", "3" if tool == "races" else "11"]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        figures = json.loads(done.stdout.splitlines()[-1]) if done.returncode == 0 else {}
        lines = [line for line in map(json.loads, report) if line["type"] in ("finding", "summary")]
        return {**figures, "lines": lines, "errors": done.stderr}


def kernel_times(plain: Any, probed: Any) -> list[tuple[float, float, str]]:
    """Before and after, of those that were probed."""
    names = {
        each["kernel"].split("<")[0].split("::")[-1]
        for line in probed["lines"]
        if line["type"] == "summary"
        for each in line["kernels"]
    }
    return [
        (before, probed["kernel_us"][name], name)
        for name, before in plain["kernel_us"].items()
        if name in probed["kernel_us"] and before >= SHORTEST_KERNEL_US
        if any(re.search(rf"\b{re.escape(own)}\b", name) for own in names)
    ]


def print_kernel_times(times: list[tuple[float, float, str]]) -> None:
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
        print_kernel_times(kernel_times(plain, probed))
    else:
        print(f"{model} {tool} failed:", probed["errors"][-2000:], plain["errors"][-2000:])
    for line in probed["lines"]:
        if line["type"] == "finding":
            print("  finding:", line["message"])
        if line["type"] == "summary":
            for gap in line["gaps"] if tool != "trigger" else []:  # It can't tell mere bits' type.
                print("  gap:", gap)
            for each in line["skipped"]:
                if each["reason"] not in (
                    "closed_library",
                    "no_sites",
                    "autotuning",
                    "not_selected",
                ):
                    print(f"  {each['reason']}: {each['kernel'][:80]}: {each['detail']}")
    sys.stdout.flush()


def save_run(file: Path, model: str, tool: str, plain: Any, probed: Any) -> None:
    if "step_s" not in probed or "step_s" not in plain:
        return
    step = probed["step_s"] / plain["step_s"]
    line = {"model": model, "tool": tool, "step": step, "kernels": kernel_times(plain, probed)}
    with file.open("a") as out:
        print(json.dumps(line), file=out)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ptxprobe")
    parser.add_argument("runs", nargs="*", help="they warm up together; default: the checks")
    parser.add_argument("--patience", type=int, default=600, help="seconds for warming up")
    parser.add_argument("--save", type=Path, help="append the ratios, for overview.py")
    options = parser.parse_intermixed_args()
    orders = [each.split(":") for each in options.runs or DEFAULT]
    # Without arguments, one model's runs at a time, to fit in the GPU's memory.
    for batch in [orders] if options.runs else [[each] for each in orders]:
        # Runs that each tune for themselves choose other kernels, with other times and roundings.
        for model in (model for model, _ in batch if model.endswith("-compiled")):
            run(options, model, "plain", ["--steps", "1", "--no-kernel-times"])
        runs = [(model, tool) for model, tools in batch for tool in ["plain", *tools.split(",")]]
        with (
            tempfile.NamedTemporaryFile() as turns,
            tempfile.NamedTemporaryFile() as ends,
            ThreadPoolExecutor(len(runs)) as pool,
        ):
            locks = ["--turns", turns.name, "--ends", ends.name]
            started = {each: pool.submit(run, options, *each, locks) for each in runs}
            for (model, tool), result in started.items():
                if tool == "plain":
                    continue
                figures = started[model, "plain"].result(), result.result()
                print_run(model, tool, *figures)
                if options.save:
                    save_run(options.save, model, tool, *figures)


if __name__ == "__main__":
    main()
