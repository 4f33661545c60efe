#include "tests/gpu/planted/planted.cuh"

PLANTED(flag_never_set) {
  const Deadline deadline;
  const volatile float* flag = bug != 0 ? out : in;
  __syncthreads();
  if (threadIdx.x >= 96) return;
  if (threadIdx.x < 32) {
    while (*flag == 0 && !deadline.has_passed()) continue;  // Here: flag_never_set
  }
  asm volatile("bar.sync 1, 96;" ::: "memory");
}

PLANTED(lock_not_released) {
  const Deadline deadline;
  int* lock = reinterpret_cast<int*>(out);
  if (threadIdx.x != 0) return;
  while (atomicCAS(lock, 0, 1) != 0 && !deadline.has_passed()) continue;  // Here: lock_not_released
  if (bug == 0) atomicExch(lock, 0);
}

PLANTED(too_few_arrivals) {
  __shared__ uint64_t state;
  const Deadline deadline;
  const unsigned full = start_mbarrier(&state, bug != 0 ? 48 : 32);
  if (threadIdx.x < 32) return arrive(full);
  AWAIT(full);  // Here: too_few_arrivals
}

PLANTED(bytes_never_come) {
  __shared__ uint64_t state;
  const Deadline deadline;
  const unsigned full = start_mbarrier(&state, 1);
  if (threadIdx.x == 0) {
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(full), "r"(512 * bug)
                 : "memory");
  }
  AWAIT(full);  // Here: bytes_never_come
}

// The fixed version takes as long, but keeps storing results.
PLANTED(never_converges) {
  const Deadline deadline;
  float x = in[thread_index()];
  while (!deadline.has_passed()) {  // Here: never_converges
    x = -x;
    if (bug == 0) out[thread_index()] = fabsf(x);
    __syncwarp();
  }
}
