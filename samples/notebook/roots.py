"""Square roots on the GPU through the driver alone, so that the notebook needs no framework."""

import ctypes

# Thread i stores the root of x to out[i * stride].
PTX = b""".version 7.0
.target sm_75
.address_size 64
.visible .entry roots(.param .u64 out, .param .f32 x, .param .u32 stride) {
  .reg .u64 %p; .reg .f32 %x; .reg .u32 %t, %s;
  ld.param.u64 %p, [out]; ld.param.f32 %x, [x]; ld.param.u32 %s, [stride];
  sqrt.rn.f32 %x, %x;
  mov.u32 %t, %tid.x;
  mul.lo.u32 %t, %t, %s;
  mad.wide.u32 %p, %t, 4, %p;
  st.global.f32 [%p], %x;
  ret;
}"""
THREADS = 1024
MOST_STRIDE = 32

driver = ctypes.CDLL("libcuda.so.1")


def call(name: str, *arguments: object) -> None:
    if status := getattr(driver, name)(*arguments):
        raise RuntimeError(f"{name} gave CUDA error {status}")


context, module, kernel, out = (ctypes.c_void_p() for _ in range(4))
call("cuInit", 0)
call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
call("cuCtxSetCurrent", context)
call("cuModuleLoadData", ctypes.byref(module), PTX)
call("cuModuleGetFunction", ctypes.byref(kernel), module, b"roots")
call("cuMemAlloc_v2", ctypes.byref(out), ctypes.c_size_t(4 * THREADS * MOST_STRIDE))


def roots(x: float, stride: int = 1) -> None:
    if not 0 <= stride <= MOST_STRIDE:
        raise ValueError(f"the stride must be from 0 to {MOST_STRIDE}")
    values = (out, ctypes.c_float(x), ctypes.c_uint32(stride))
    pointers = (ctypes.c_void_p * 3)(*map(ctypes.addressof, values))
    call("cuLaunchKernel", kernel, 1, 1, 1, THREADS, 1, 1, 0, None, pointers, None)
