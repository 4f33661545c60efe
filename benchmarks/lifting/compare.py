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
# The least that makes a twin: one test of a launch's number, which is never true.
NO_PROBES = ["-e", "{name: never, at: kernel.entry, when: launch < 0, aggregate: {n: count()}}"]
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


def compare(ptxprobe: str, model: str, cache: str) -> None:
    plain, _ = run(model, [], cache)
    lifted, summary = run(model, [ptxprobe, *NO_PROBES], cache)
    print(f"{model}: plain step {plain['step_s'] * 1e3:.1f} ms, losses {plain['losses'][:3]}")
    print(f"  lifted: losses {lifted['losses'][:3]}; {len(summary['kernels'])} kernels probed")
    closed = [each["kernel"] for each in summary["skipped"] if each["reason"] == "closed_library"]
    for each in summary["skipped"]:
        if each["reason"] != "closed_library":
            print(f"  {each['reason']}: {each['kernel'][:80]}: {each['detail']}")
    probed = {each["kernel"].split("<")[0].split("::")[-1] for each in summary["kernels"]}
    times = {
        name: (before, lifted["kernel_us"][name])
        for name, before in plain["kernel_us"].items()
        if name in lifted["kernel_us"] and any(part in name for part in probed)
    }
    ratio = sum(after for _, after in times.values()) / sum(before for before, _ in times.values())
    print(f"  {len(closed)} closed kernels. GPU time of the probed ones: {ratio:.3f}x. The worst:")
    worst = [(b / a, a, name) for name, (a, b) in times.items() if a >= SHORTEST_KERNEL_US]
    for each_ratio, microseconds, name in sorted(worst, reverse=True)[:5]:
        print(f"    {each_ratio:.2f}x of {microseconds:.0f} us: {name[:200]}")
    print(
        f"  added to the first step, cold: {lifted['first_s'] - plain['first_s']:.1f} s", flush=True
    )
    print(f"  memory of ptxprobe and its tools: {lifted['tools_mib']} MiB", flush=True)
    if model != "gpt2":
        return
    again, _ = run(model, [ptxprobe, *NO_PROBES], cache)
    print(f"  from the cache: {again['first_s'] - plain['first_s']:.1f} s")
    for builtin in ("mem-bytes", "coalescing"):
        probed_run, _ = run(model, [ptxprobe, "-p", builtin], cache)
        print(
            f"  {builtin}: step {probed_run['step_s'] / plain['step_s']:.3f}x,",
            f"cold first step +{probed_run['first_s'] - plain['first_s']:.1f} s",
            flush=True,
        )


def main() -> None:
    for model in sys.argv[2:] or ["gpt2", "llama", "resnet"]:
        with tempfile.TemporaryDirectory() as cache:
            compare(sys.argv[1], model, cache)


if __name__ == "__main__":
    main()
