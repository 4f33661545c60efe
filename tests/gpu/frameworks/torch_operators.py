"""Compares PyTorch's operator samples (op_db), forward and backward, plain and with lifted kernels.

Usage: torch_operators.py PTXPROBE FOLDER [SECONDS]

It needs the package expecttest. Each shard runs twice plain and once under ptxprobe.
Wherever the plain runs agree, the third must have the same bits.
Operators that a run did not reach in SECONDS are counted as not compared.
"""

import collections
import json
import os
import pickle
import subprocess
import sys
import time
import warnings
from pathlib import Path

SHARDS = len(os.sched_getaffinity(0))
SAMPLES = 6  # Of each operator and type, evenly spread.
PROBE = "{name: launched, at: kernel.entry, level: warp, aggregate: {warps: count()}}"
UNINITIALISED = ("empty", "new_empty", "resize")


def flatten(torch, value):
    if isinstance(value, torch.Tensor):
        return [value]
    if isinstance(value, (tuple, list)):
        return [tensor for part in value for tensor in flatten(torch, part)]
    return []


def as_bytes(torch, tensor):
    dense = tensor.detach().to_dense().resolve_conj().resolve_neg().cpu().flatten().clone()
    dense = torch.empty(dense.shape, dtype=dense.dtype).copy_(dense)
    return str(dense.dtype), dense.view(torch.uint8).numpy().tobytes()


def run_sample(torch, op, sample):
    inputs = flatten(torch, [sample.input, sample.args, list(sample.kwargs.values())])
    outputs = flatten(torch, op(sample.input, *sample.args, **sample.kwargs))
    results = [as_bytes(torch, tensor) for tensor in outputs]
    inputs = [tensor for tensor in inputs if tensor.requires_grad]
    outputs = [each for each in outputs if each.requires_grad and each.layout == torch.strided]
    if inputs and outputs:
        seeds = [torch.randn_like(tensor) for tensor in outputs]
        gradients = torch.autograd.grad(outputs, inputs, seeds, allow_unused=True)
        results += [as_bytes(torch, tensor) for tensor in flatten(torch, gradients)]
    return results


def run_shard(shard, path, deadline):
    import torch
    from torch.testing._internal.common_methods_invocations import op_db

    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    with open(path, "wb") as out:
        for op in op_db[shard::SHARDS]:
            for dtype in (torch.float32, torch.bfloat16, torch.float16, torch.int64):
                if time.time() > deadline:
                    return
                if dtype not in op.supported_dtypes("cuda") or op.name.startswith(UNINITIALISED):
                    continue
                backward = op.supports_autograd and dtype in op.supported_backward_dtypes("cuda")
                backward = backward and dtype.is_floating_point
                torch.manual_seed(0)
                samples = list(op.sample_inputs("cuda", dtype, requires_grad=backward))
                step = max(1, len(samples) // SAMPLES)
                for index in range(len(samples) - 1, -1, -step)[:SAMPLES]:
                    torch.manual_seed(index)
                    try:
                        results = run_sample(torch, op, samples[index])
                    except Exception as error:  # noqa: BLE001
                        results = [(type(error).__name__, b"")]
                    pickle.dump(((op.full_name, str(dtype), index), results), out)
                    out.flush()
                    torch.cuda.synchronize()


def read_results(folder, run):
    results = {}
    for path in folder.glob(f"{run}-*.pickle"):
        with open(path, "rb") as file:
            while file.peek(1):
                key, value = pickle.load(file)
                results[key] = value
    return results


def run_all(folder, run, seconds, prefix):
    deadline = str(time.time() + seconds)
    processes = []
    for shard in range(SHARDS):
        stem = folder / f"{run}-{shard}"
        command = [sys.executable, __file__, "--shard", str(shard), f"{stem}.pickle", deadline]
        with open(f"{stem}.log", "w") as log:
            processes.append(subprocess.Popen([*prefix(stem), *command], stderr=log, stdout=log))
    statuses = [process.wait() for process in processes]
    print(
        f"{run}: {seconds + time.time() - float(deadline):.0f} s, statuses {statuses}", flush=True
    )
    return read_results(folder, run), any(statuses)


def first_difference(wanted, got):
    for index, ((kind, one), (_, other)) in enumerate(zip(wanted, got, strict=False)):
        places = [at for at, pair in enumerate(zip(one, other, strict=False)) if pair[0] != pair[1]]
        if places:
            at = places[0] & ~3
            words = f"{one[at : at + 4][::-1].hex()} became {other[at : at + 4][::-1].hex()}"
            return f"result {index} ({kind}): {len(places)} of {len(one)} bytes, {words}"
    return f"{[kind for kind, _ in wanted]} became {[kind for kind, _ in got]}"


def report_coverage(folder):
    probed, skipped = set(), collections.defaultdict(set)
    for path in folder.glob("lifted-*.json"):
        for record in map(json.loads, path.read_text().splitlines()):
            if record["type"] == "summary":
                probed |= {kernel["kernel"] for kernel in record["kernels"]}
                for each in record["skipped"]:
                    skipped[each["reason"]].add((each["kernel"], each.get("detail") or ""))
    print(len(probed), "kernels were probed")
    for reason, kernels in skipped.items():
        print(len(kernels), "were not:", reason)
        for kernel, detail in sorted(kernels) if reason != "closed_library" else []:
            print(f"  {kernel[:80]}: {detail}")


def main():
    if sys.argv[1] == "--shard":
        return run_shard(int(sys.argv[2]), sys.argv[3], float(sys.argv[4]))
    ptxprobe, folder = sys.argv[1], Path(sys.argv[2])
    seconds = float(sys.argv[3]) if len(sys.argv) > 3 else 3600
    folder.mkdir(parents=True, exist_ok=True)
    first, _ = run_all(folder, "first", seconds / 3, lambda stem: [])
    if not first:
        sys.exit((folder / "first-0.log").read_text())
    second, _ = run_all(folder, "second", seconds / 3, lambda stem: [])
    options = ["--code", "machine", "-e", PROBE, "--format", "json", "-o"]
    lifted, failed = run_all(
        folder, "lifted", seconds, lambda stem: [ptxprobe, *options, f"{stem}.json", "--"]
    )
    agreed = [key for key in first if first[key] == second.get(key)]
    compared = [key for key in agreed if key in lifted]
    different = sorted(key for key in compared if lifted[key] != first[key])
    print(f"{len(first)} samples, {len(agreed)} repeatable, {len(compared)} compared", end=", ")
    print(f"{len(different)} different")
    for key in different:
        print(" ", *key, first_difference(first[key], lifted[key]))
    report_coverage(folder)
    return 1 if different or failed or not compared else 0


if __name__ == "__main__":
    sys.exit(main())
