"""JAX with a default of its own for XLA_FLAGS, a persistent cache, and a product to autotune."""

import os

os.environ.setdefault("XLA_FLAGS", "--xla_force_host_platform_device_count=4")

import jax
import numpy as np

from report import result, values

N = 256

if __name__ == "__main__":
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    print(os.environ["XLA_FLAGS"], len(jax.devices("cpu")))
    # Small whole numbers, so that every way of adding them up gives the same.
    x = jax.device_put(np.round(values(N, N)).astype(np.float16))
    step = jax.jit(lambda x: jax.numpy.maximum(x @ x.T.astype(np.float32).astype(np.float16), 0))
    for _ in range(3):
        result("product", np.asarray(step(x)))
