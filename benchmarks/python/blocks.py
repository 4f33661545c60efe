"""What the Python package costs outside its blocks, and to begin and end one. It needs PyTorch."""

import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable

ROUNDS = 3
LAUNCHES = 500  # Fewer than the driver queues, so that the host's time is measured.


def measure(is_imported: bool) -> dict[str, float]:
    if is_imported:
        import ptxprobe
    import torch  # type: ignore[import-not-found]

    x = torch.ones(256, device="cuda")

    def microseconds(launch: Callable[[], object]) -> float:
        times = []
        for _ in range(200):
            torch.cuda.synchronize()
            start = time.perf_counter()
            for _ in range(LAUNCHES):
                launch()
            times.append((time.perf_counter() - start) * 1e6 / LAUNCHES)
        return statistics.median(times)

    figures = {}
    for name in ("first_block_s", "later_block_s") if is_imported else ():
        start = time.perf_counter()
        with ptxprobe.probe("nan", quiet=True):
            x.neg_()
        figures[name] = time.perf_counter() - start
    return figures | {"in_place_us": microseconds(x.neg_), "allocating_us": microseconds(x.neg)}


def main() -> None:
    if len(sys.argv) > 1:
        print(json.dumps(measure(sys.argv[1] == "imported")))
        return
    for kind in ("plain", "imported") * ROUNDS:
        figures = json.loads(subprocess.check_output([sys.executable, __file__, kind]))
        print(kind, *(f"{name} {value:.2f}" for name, value in figures.items()), flush=True)


if __name__ == "__main__":
    main()
