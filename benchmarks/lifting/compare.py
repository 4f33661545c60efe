"""compare.py PTXPROBE [MODEL...]: what lifting and probes cost on stock PyTorch models."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

MODEL = str(Path(__file__).with_name("stock_model.py"))
NO_PROBES = ["--spec", str(Path(__file__).with_name("no_probes.yaml"))]
SHORTEST_KERNEL_US = 20  # In a step. Shorter ones are noise.


def tools_kib() -> int:
    """The resident memory of ptxprobe and of the tools that it runs."""
    command = ["ps", "-o", "rss=", "-C", "ptxprobe,ptxas,nvdisasm"]
    return sum(map(int, subprocess.run(command, capture_output=True, check=False).stdout.split()))


def run(model: str, ptxprobe: list[str], cache: str) -> tuple[Any, Any]:
    """The model's figures, and ptxprobe's summary."""
    with tempfile.NamedTemporaryFile("r") as report, tempfile.TemporaryFile("w+") as output:
        prefix = [*ptxprobe, "--format", "json", "-o", report.name, "--"] if ptxprobe else []
        with subprocess.Popen(
            [*prefix, sys.executable, MODEL, model],
            env={**os.environ, "PTXPROBE_CACHE_DIR": cache},
            stdout=output,
        ) as process:
            peak_kib = 0
            while process.poll() is None:
                peak_kib = max(peak_kib, tools_kib())
                time.sleep(0.25)
        if process.returncode != 0:
            raise subprocess.CalledProcessError(process.returncode, process.args)
        summaries = [each for each in map(json.loads, report) if each["type"] == "summary"]
        output.seek(0)
        figures = {**json.loads(output.readlines()[-1]), "tools_mib": peak_kib // 1024}
    return figures, summaries[-1] if summaries else None


def print_kernel_times(plain: Any, probed: Any, summary: Any) -> None:
    names = {each["kernel"].split("<")[0].split("::")[-1] for each in summary["kernels"]}
    times = [
        (before, probed["kernel_us"][name], name)
        for name, before in plain["kernel_us"].items()
        if name in probed["kernel_us"] and any(part in name for part in names)
    ]
    before, after = sum(each[0] for each in times), sum(each[1] for each in times)
    print(f"  GPU time of the probed kernels: {after / before:.3f}x of {before:.0f} us")
    long_ones = [each for each in times if each[0] >= SHORTEST_KERNEL_US]
    for title, rows in (
        ("The worst", sorted(long_ones, key=lambda each: each[0] / each[1])),
        ("Those that add most", sorted(long_ones, key=lambda each: each[0] - each[1])),
    ):
        print(f"  {title}:")
        for before, after, name in rows[:5]:
            print(f"    {after / before:.2f}x of {before:.0f} us: {name[:200]}", flush=True)


def compare(ptxprobe: str, model: str, cache: str) -> None:
    plain, _ = run(model, [], cache)
    lifted, summary = run(model, [ptxprobe, *NO_PROBES], cache)
    print(f"{model}: plain step {plain['step_s'] * 1e3:.1f} ms, losses {plain['losses'][:3]}")
    print(f"  lifted: losses {lifted['losses'][:3]}; {len(summary['kernels'])} kernels probed")
    closed = [each["kernel"] for each in summary["skipped"] if each["reason"] == "closed_library"]
    for each in summary["skipped"]:
        if each["reason"] != "closed_library":
            print(f"  {each['reason']}: {each['kernel'][:80]}: {each['detail']}")
    print(f"  {len(closed)} closed kernels")
    print_kernel_times(plain, lifted, summary)
    print(
        f"  added to the first step, cold: {lifted['first_s'] - plain['first_s']:.1f} s", flush=True
    )
    print(f"  memory of ptxprobe and its tools: {lifted['tools_mib']} MiB", flush=True)
    if model != "gpt2":
        return
    again, _ = run(model, [ptxprobe, *NO_PROBES], cache)
    print(f"  from the cache: {again['first_s'] - plain['first_s']:.1f} s")
    for builtin in ("mem-bytes", "coalescing"):
        probed_run, summary = run(model, [ptxprobe, "-p", builtin], cache)
        print(
            f"  {builtin}: step {probed_run['step_s'] / plain['step_s']:.3f}x,",
            f"cold first step +{probed_run['first_s'] - plain['first_s']:.1f} s",
        )
        print_kernel_times(plain, probed_run, summary)


def main() -> None:
    for model in sys.argv[2:] or ["gpt2", "llama", "resnet"]:
        with tempfile.TemporaryDirectory() as cache:
            compare(sys.argv[1], model, cache)


if __name__ == "__main__":
    main()
