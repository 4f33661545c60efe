"""deep_launches.py COUNT: launches a small kernel from 60 Python frames. Prints one JSON line."""

import ctypes
import json
import os
import resource
import statistics
import sys
import time

FRAMES = 60
BATCH = 500  # Fewer than the driver queues, so no launch waits for the GPU.
PTX = b".version 7.0\n.target sm_75\n.address_size 64\n.visible .entry nothing() { ret; }\n"

driver = ctypes.CDLL("libcuda.so.1")
context, module, kernel = (ctypes.c_void_p() for _ in range(3))


def check(result: int) -> None:
    if result != 0:
        sys.exit(f"CUDA error {result}")


def seconds_of_batch(depth: int) -> float:
    if depth < FRAMES:
        return seconds_of_batch(depth + 1)
    start = time.perf_counter()
    for _ in range(BATCH):
        check(driver.cuLaunchKernel(kernel, 1, 1, 1, 32, 1, 1, 0, None, None, None))
    seconds = time.perf_counter() - start
    check(driver.cuCtxSynchronize())
    return seconds


check(driver.cuInit(0))
check(driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0))
check(driver.cuCtxSetCurrent(context))
check(driver.cuModuleLoadData(ctypes.byref(module), PTX))
check(driver.cuModuleGetFunction(ctypes.byref(kernel), module, b"nothing"))
batches = [seconds_of_batch(2) for _ in range(int(sys.argv[1]) // BATCH)]
peak_kib = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
with open(f"/proc/{os.getppid()}/status", encoding="utf-8") as status:
    parent_kib = next(int(line.split()[1]) for line in status if line.startswith("VmHWM"))
launch_us = statistics.median(batches) / BATCH * 1e6
print(json.dumps({"launch_us": launch_us, "own_kib": peak_kib, "parent_kib": parent_kib}))
