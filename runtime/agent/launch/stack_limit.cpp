#include "runtime/agent/launch/stack_limit.h"

#include <string>

namespace ptxprobe::agent {

void StackLimit::make_room(const abi::StackGrowth& growth,
                           const std::function<void()>& before_raising) {
  std::unique_lock lock(mutex_);
  if (!raise_for(growth)) return;
  lock.unlock();  // Twins that have room are launched meanwhile.
  before_raising();
  lock.lock();
  const std::optional<Raise> needed = raise_for(growth);
  if (!needed) return;
  const auto [from, wanted] = *needed;

  const RelaxedCapture relaxed(driver_);
  if (const CUresult result = driver_.set_limit(CU_LIMIT_STACK_SIZE, wanted);
      result != CUDA_SUCCESS) {
    throw std::runtime_error("with probes its recursion or alloca needs a stack of " +
                             std::to_string(wanted) + " bytes per thread, not " +
                             std::to_string(from) + ", and " +
                             DriverError("cuCtxSetLimit", result).what());
  }
  raise_ = {from, wanted};
  driver_.get_limit(&raise_->to, CU_LIMIT_STACK_SIZE);  // The driver may round.
}

void StackLimit::set_by_program() {
  const std::lock_guard lock(mutex_);
  raise_.reset();
}

size_t StackLimit::own(size_t in_force) {
  const std::lock_guard lock(mutex_);
  return own_locked(in_force);
}

std::optional<StackLimit::Raise> StackLimit::raise_for(const abi::StackGrowth& growth) const {
  size_t in_force = 0;
  driver_.get_limit.must(&in_force, CU_LIMIT_STACK_SIZE);
  const size_t from = own_locked(in_force);
  const size_t wanted = growth.limit_for(from);
  if (wanted <= in_force) return {};
  return Raise{from, wanted};
}

size_t StackLimit::own_locked(size_t in_force) const {
  // The driver also raises the limit by itself, for kernels with large frames.
  return raise_ && raise_->to == in_force ? raise_->from : in_force;
}

}  // namespace ptxprobe::agent
