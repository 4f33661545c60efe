"""CuPy. Each marked line makes a NaN from finite numbers."""

import sys

import cupy

OFFSET = 2
SOURCE = f"""
__device__ float root(float x) {{
  return sqrtf(x);  // Here: helper
}}

extern "C" __global__ void raw(float* values) {{
  const float x = values[threadIdx.x] - {OFFSET};
  values[threadIdx.x] = root(x);  // Here: inlined
}}
"""
raw = cupy.RawKernel(SOURCE, "raw", options=tuple(sys.argv[1:]))
ratio = cupy.ElementwiseKernel(
    "float32 x",
    "float32 y",
    "y = x / x",  # Here: elementwise
    "ratio",
)

values = cupy.ones(4, cupy.float32)
raw((1,), (4,), (values,))  # Here: launch
zeros = cupy.zeros(4, cupy.float32)
print(values, ratio(zeros))
print(zeros / zeros)  # Here: operator
