"""overview.py BENCH.json RUNS.jsonl...: each built-in's cost over our kernels and others'.

The first file is ptxprobe-bench's, and the rest are from `models.py --save`. Prints Markdown.
"""

import json
import statistics
import sys
from collections import defaultdict
from pathlib import Path

TOOLS = ["mem-bytes", "trigger", "inst-mix", "coalescing", "bank-conflicts", "divergence"]
TOOLS += ["warp-timeline", "warp-timeline+trace"]
OURS = "Our nine"

Ratios = dict[str, dict[str, list[float]]]  # By tool, then by set of kernels.


def add_our_kernels(ratios: Ratios, file: Path) -> None:
    times = {
        (cell["setup"], cell["workload"]): statistics.median(cell["samples"]["kernel"])
        for cell in json.loads(file.read_text())["cells"]
        if cell["samples"].get("kernel") and cell["workload"] != "tiny" and not cell["wrong"]
    }
    for (setup, workload), time in times.items():
        if setup in TOOLS:
            ratios[setup][OURS].append(time / times["plain", workload])


def spread(ratios: list[float]) -> str:
    return f"{statistics.geometric_mean(ratios):.2f}; {max(ratios):.2f}" if ratios else ""


def print_table(title: str, tools: list[str], rows: dict[str, list[str]]) -> None:
    print(f"| {title} | " + " | ".join(f"`{tool}`" for tool in tools) + " |")
    print("|---" * (len(tools) + 1) + "|")
    for name, cells in rows.items():
        print(f"| {name} | " + " | ".join(cells) + " |")
    print()


def main() -> None:
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    ratios: Ratios = defaultdict(lambda: defaultdict(list))
    add_our_kernels(ratios, Path(sys.argv[1]))
    steps: dict[str, dict[str, str]] = defaultdict(dict)
    for file in sys.argv[2:]:
        for run in map(json.loads, Path(file).read_text().splitlines()):
            ratios[run["tool"]][run["model"]] = [
                after / before for before, after, _ in run["kernels"]
            ]
            steps[run["model"]][run["tool"]] = f"{run['step']:.2f}"
    kernels = {name: [spread(ratios[tool][name]) for tool in TOOLS] for name in [OURS, *steps]}
    kernels["All"] = [
        spread([each for own in ratios[tool].values() for each in own]) for tool in TOOLS
    ]
    print_table("Kernels: mean; worst", TOOLS, kernels)
    tools = [*TOOLS, "memcheck", "ncu"]
    print_table(
        "A step",
        tools,
        {name: [own.get(tool, "") for tool in tools] for name, own in steps.items()},
    )


if __name__ == "__main__":
    main()
