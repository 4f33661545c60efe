"""cost.py PTXPROBE [launch|step]: what it costs to take the stack of every launch."""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

LAUNCHES = str(Path(__file__).with_name("deep_launches.py"))
MODEL = str(Path(__file__).parent.with_name("lifting") / "stock_model.py")


def run(options: list[str] | None, program: list[str]) -> Any:
    prefix = [sys.argv[1], *options, "-o", "/dev/null", "--"] if options else []
    output = subprocess.check_output([*prefix, sys.executable, *program])
    return json.loads(output.splitlines()[-1])


def counting(extra: str) -> list[str]:
    return ["-e", f"{{name: n, at: kernel.entry, {extra}, aggregate: {{n: count()}}}}"]


def launch() -> None:
    without = run(counting("by: [kernel]"), [LAUNCHES, "100000"])
    print(f"a probed launch without stacks: {without['launch_us']:.2f} us")
    for count in ("100000", "1000000"):
        figures = run(counting("by: [caller]"), [LAUNCHES, count])
        print(
            f"{count} with stacks: {figures['launch_us'] - without['launch_us']:+.2f} us;",
            f"the program {figures['own_kib']} KiB, ptxprobe {figures['parent_kib']} KiB",
            flush=True,
        )


def step() -> None:
    plain = run(None, [MODEL, "gpt2"])["step_s"]
    print(f"GPT-2's step: {plain * 1e3:.1f} ms")
    for title, options, flags in (
        ("with every launch's stack", counting("when: 'op == \"none\"'"), []),
        ("under torch.profiler with stacks", None, ["--profile-stacks"]),
    ):
        seconds = run(options, [MODEL, "gpt2", *flags])["step_s"]
        print(f"  {title}: {seconds / plain:.3f}x", flush=True)


if __name__ == "__main__":
    for part in sys.argv[2:] or ["launch", "step"]:
        {"launch": launch, "step": step}[part]()
