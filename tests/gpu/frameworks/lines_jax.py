"""JAX. Each marked line makes a NaN from finite numbers, in kernels of the same name."""

import jax
import jax.numpy as jnp


def ratio(a, b):
    return a / b  # Here: helper


@jax.jit
def first(x):
    centred = x - 1
    return ratio(centred, centred * x)


@jax.jit
def second(x):
    centred = x - 1
    return (centred * x) / centred  # Here: second


for function in (first, second):
    print(int(jnp.isnan(function(jnp.ones((8, 128)))).sum()))
