"""What the Python package costs outside its blocks, and to begin and end one. It needs PyTorch.

A plain process and one that has imported ptxprobe take turns on one core, so that both meet the
same noise.
"""

import os
import statistics
import subprocess
import sys
import time

ROUNDS = 300
LAUNCHES = 500  # Fewer than the driver queues, so that the host's time is measured.
OPERATORS = {"neg_": "A launch", "neg": "A launch with a new tensor"}


def serve(is_imported: bool) -> None:
    if is_imported:
        import ptxprobe
    import torch  # type: ignore[import-not-found]

    x = torch.ones(256, device="cuda")
    for name in ("The first block", "A later block") if is_imported else ():
        start = time.perf_counter()
        with ptxprobe.probe("nan", quiet=True):
            x.neg_()
        print(f"{name}: {time.perf_counter() - start:.2f} s", file=sys.stderr)
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    for line in sys.stdin:
        launch = getattr(x, line.strip())
        start = time.perf_counter()
        for _ in range(LAUNCHES):
            launch()
        microseconds = (time.perf_counter() - start) * 1e6 / LAUNCHES
        torch.cuda.synchronize()
        print(microseconds, flush=True)


def ask(process: "subprocess.Popen[bytes]", operator: str) -> float:
    assert process.stdin is not None and process.stdout is not None
    process.stdin.write(f"{operator}\n".encode())
    return float(process.stdout.readline())


def start(kind: str) -> "subprocess.Popen[bytes]":
    command = [sys.executable, __file__, kind]
    return subprocess.Popen(command, bufsize=0, stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def main() -> None:
    if len(sys.argv) > 1:
        return serve(sys.argv[1] == "imported")
    with start("plain") as plain, start("imported") as imported:
        for operator, name in OPERATORS.items():
            pairs = [(ask(plain, operator), ask(imported, operator)) for _ in range(ROUNDS)]
            more = statistics.median(after - before for before, after in pairs)
            print(f"{name}: {more:+.2f} us on {statistics.median(pair[0] for pair in pairs):.2f}")


if __name__ == "__main__":
    main()
