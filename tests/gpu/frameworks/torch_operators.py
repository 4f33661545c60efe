"""Compares PyTorch's operator samples (op_db), forward and backward, plain and with lifted kernels.

It needs the package expecttest. Every sample runs plain and then under ptxprobe. A result whose
bits differ is a fault, with two exceptions:

- It also varies between plain runs, as uninitialised memory does.
- It is a gradient of one of ADD_WITH_ATOMICS, which threads add up in an order that changes with
  any new assembly of the kernel. It must then be within rounding of the plain one, and the same to
  the bit whenever only one element of the output's gradient is non-zero, which leaves no order.
"""

import argparse
import collections
import fnmatch
import json
import os
import pickle
import subprocess
import sys
import time
import warnings
from pathlib import Path

WORKERS = len(os.sched_getaffinity(0))
SAMPLES = 6  # Of each operator and type, evenly spread.
REPEATS = 12  # Of a plain run, where the lifted one differs.
SINGLE_ELEMENTS = 24  # Of each output, evenly spread.
MOST_ROUNDINGS = 8  # The norm of a difference, in epsilons of its type times the gradient's norm.
PROBE = "{name: launched, at: kernel.entry, level: warp, aggregate: {warps: count()}}"
UNINITIALISED = ("empty", "new_empty", "resize")
ADD_WITH_ATOMICS = ("upsample", "interpolate", "grid_sample", "_pool", "pad.re", "stft", "cumm")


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


def spread(count, most):
    return range(count - 1, -1, -max(1, count // most))[:most]


def single_elements(torch, seeds):
    """Copies of the tensors `seeds` in which all elements but one are zero."""
    for which, seed in enumerate(seeds):
        for at in spread(seed.numel(), SINGLE_ELEMENTS):
            sparse = [each.new_zeros(each.shape) for each in seeds]
            sparse[which].view(-1)[at] = seed.flatten()[at]
            yield sparse


def run_sample(torch, op, dtype, index, sample, by_element=False):
    """The results by name, such as `output 0` or `gradient 1`, each as a type and bytes."""
    results = {}

    def keep(kind, tensors):
        for number, tensor in enumerate(flatten(torch, tensors)):
            results[f"{kind} {number}"] = as_bytes(torch, tensor)

    torch.manual_seed(index)
    inputs = flatten(torch, [sample.input, sample.args, list(sample.kwargs.values())])
    inputs = [tensor for tensor in inputs if tensor.requires_grad]
    try:
        outputs = flatten(torch, op(sample.input, *sample.args, **sample.kwargs))
        keep("output", outputs)
        outputs = [each for each in outputs if each.requires_grad and each.layout == torch.strided]
        if inputs and outputs:
            seeds = [torch.randn_like(tensor) for tensor in outputs]
            options = {"allow_unused": True, "retain_graph": by_element}
            keep("gradient", torch.autograd.grad(outputs, inputs, seeds, **options))
            for number, sparse in enumerate(single_elements(torch, seeds) if by_element else []):
                keep(f"element {number}", torch.autograd.grad(outputs, inputs, sparse, **options))
    except Exception as error:  # noqa: BLE001
        results["error"] = (type(error).__name__, b"")
    torch.cuda.synchronize()
    return results


def samples_of(torch, op, dtype):
    backward = op.supports_autograd and dtype in op.supported_backward_dtypes("cuda")
    torch.manual_seed(0)
    return list(op.sample_inputs("cuda", dtype, requires_grad=backward and dtype.is_floating_point))


def differing(one, other):
    names = {name for name in [*one, *other] if not name.startswith("element")}
    return {name for name in names if one.get(name) != other.get(name)}


def roundings(torch, one, other):
    dtype = getattr(torch, one[0].removeprefix("torch."))
    a, b = (torch.frombuffer(bytearray(each[1]), dtype=dtype).double() for each in (one, other))
    return ((a - b).norm() / a.norm()).item() / torch.finfo(dtype).eps


def judge(torch, op, run, plain, lifted):
    """A verdict on each result that differs. `run` runs the sample plain."""
    varying = set()
    for _ in range(REPEATS):
        litter = [
            torch.randint(2**62, (2**power,), device=device)
            for power in range(16)
            for device in ("cpu", "cuda")
        ]
        del litter  # Uninitialised results get this memory.
        varying |= differing(plain, run())
    again = run(by_element=True)
    elements = [name for name in [*again, *lifted] if name.startswith("element")]
    adds_alike = elements and all(again.get(name) == lifted.get(name) for name in elements)
    adds_alike = adds_alike and any(part in op.full_name for part in ADD_WITH_ATOMICS)
    for name in sorted(differing(plain, lifted)):
        if name in varying:
            yield "varies", name
        elif not name.startswith("gradient") or name not in plain or name not in lifted:
            yield "WRONG", name
        else:
            error = roundings(torch, plain[name], lifted[name])
            detail = f"{name}: {error:.2f} roundings, {'alike' if adds_alike else 'not'} by element"
            yield "order" if adds_alike and error <= MOST_ROUNDINGS else "WRONG", detail


def load(path):
    return pickle.loads(path.read_bytes()) if path.exists() and path.stat().st_size else None


def run_job(torch, op, dtype, stage, plain, lifted):
    """What one stage stores for one operator and type, by the sample's index."""
    samples = samples_of(torch, op, dtype)
    stored = {}
    for index in spread(len(samples), SAMPLES):

        def run(by_element=False, index=index):
            return run_sample(torch, op, dtype, index, samples[index], by_element)

        if stage == "verdicts":
            if differing(plain[index], lifted[index]):
                stored[index] = list(judge(torch, op, run, plain[index], lifted[index]))
            continue
        stored[index] = run()
        if stage == "lifted" and differing(plain[index], stored[index]):
            stored[index] = run(by_element=True) | stored[index]
    return stored


def work(arguments):
    """Takes jobs until none is left. Creating a job's file claims it."""
    import torch
    from torch.testing._internal.common_methods_invocations import op_db

    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    stage, folder = arguments.stage, arguments.folder
    for op in op_db:
        if op.name.startswith(UNINITIALISED):
            continue
        if not any(fnmatch.fnmatch(op.full_name, glob) for glob in arguments.operators):
            continue
        for dtype in (torch.float32, torch.bfloat16, torch.float16, torch.int64):
            job = f"{op.full_name}-{str(dtype).removeprefix('torch.')}"
            if dtype not in op.supported_dtypes("cuda") or time.time() > arguments.deadline:
                continue
            if (folder / stage / job).exists():
                continue
            plain, lifted = load(folder / "plain" / job), load(folder / "lifted" / job)
            if stage == "lifted" and not plain:
                continue
            if stage == "verdicts" and (not lifted or lifted == plain):
                continue
            try:
                (folder / stage / job).touch(exist_ok=False)
            except FileExistsError:
                continue
            stored = run_job(torch, op, dtype, stage, plain, lifted)
            (folder / stage / job).write_bytes(pickle.dumps(stored))


def run_stage(arguments, stage):
    """Whether all of its workers succeeded."""
    (arguments.folder / stage).mkdir(parents=True, exist_ok=True)
    start = time.time()
    processes = []
    for worker in range(WORKERS):
        stem = arguments.folder / f"{stage}-{worker}"
        command = [sys.executable, *sys.argv, "--stage", stage]
        command += ["--deadline", str(start + arguments.seconds)]
        if stage == "lifted":
            options = ["--code", "machine", "-e", PROBE, "--format", "json", "-o", f"{stem}.json"]
            options += [word for name in arguments.builtins for word in ("-p", name)]
            command = [arguments.ptxprobe, *options, "--", *command]
        with open(f"{stem}.log", "w") as log:
            processes.append(subprocess.Popen(command, stderr=log, stdout=log))
    statuses = [process.wait() for process in processes]
    print(f"{stage}: {time.time() - start:.0f} s, statuses {statuses}", flush=True)
    return not any(statuses)


def report_results(folder):
    """Whether every sample was compared, and none is wrong."""
    counts = collections.Counter()
    for path in sorted((folder / "plain").iterdir()):
        plain, lifted = load(path) or {}, load(folder / "lifted" / path.name) or {}
        verdicts = load(folder / "verdicts" / path.name) or {}
        for index in plain:
            if index in lifted and not differing(plain[index], lifted[index]):
                counts["error" if "error" in plain[index] else "same"] += 1
                continue
            own = verdicts.get(index, [("NOT COMPARED", "")])
            counts[min(verdict for verdict, _ in own)] += 1
            for verdict, detail in own if index in lifted else []:
                print(f"  {verdict}: {path.name} sample {index} {detail}")
    print(f"{counts.total()} samples:", ", ".join(f"{n} {kind}" for kind, n in counts.items()))
    return counts["same"] > 0 and not counts["WRONG"] and not counts["NOT COMPARED"]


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
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("ptxprobe")
    parser.add_argument("folder", type=Path, help="for the results; a second run resumes from them")
    parser.add_argument("--operators", nargs="+", default=["*"], metavar="GLOB")
    parser.add_argument("--builtins", nargs="+", default=[], help="to add to the lifted kernels")
    parser.add_argument("--seconds", type=float, default=3600, help="for each of the three stages")
    parser.add_argument("--stage", help=argparse.SUPPRESS)
    parser.add_argument("--deadline", type=float, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.stage:
        return work(arguments)
    succeeded = [run_stage(arguments, stage) for stage in ("plain", "lifted", "verdicts")]
    succeeded.append(report_results(arguments.folder))
    report_coverage(arguments.folder)
    return 0 if all(succeeded) else 1


if __name__ == "__main__":
    sys.exit(main())
