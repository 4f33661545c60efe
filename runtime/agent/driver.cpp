#include "runtime/agent/driver.h"

#include <string>

namespace ptxprobe::agent {

DriverError::DriverError(const char* call, CUresult result)
    : std::runtime_error(std::string(call) + " gave CUDA error " + std::to_string(result) +
                         (result == CUDA_ERROR_OUT_OF_MEMORY ? " (out of memory)" : "")) {}

CUcontext current_context(const Driver& driver) {
  CUcontext context = nullptr;
  return driver.current_context.ok(&context) ? context : nullptr;
}

CUcontext primary_of_green(const Driver& driver, CUstream stream) {
  CUcontext primary = nullptr;
  CUgreenCtx green = nullptr;
  return driver.stream_contexts.ok(stream, &primary, &green) && green != nullptr ? primary
                                                                                 : nullptr;
}

ContextIdentity::ContextIdentity(const Driver& driver, CUcontext handle)
    : driver_(&driver), handle_(handle) {
  if (unsigned long long id = 0; driver.context_id.ok(handle, &id)) id_ = id;
}

bool ContextIdentity::is_alive() const {
  if (!id_) return true;
  unsigned long long id = 0;
  const CUresult result = driver_->context_id(handle_, &id);
  if (result == CUDA_SUCCESS) return id == *id_;
  return result != CUDA_ERROR_CONTEXT_IS_DESTROYED && result != CUDA_ERROR_INVALID_CONTEXT;
}

ContextScope::ContextScope(const Driver& driver, CUcontext context)
    : driver_(driver), pushed_(current_context(driver) != context) {
  if (pushed_) driver_.push_context.must(context);
}

ContextScope::~ContextScope() {
  CUcontext popped = nullptr;
  if (pushed_) driver_.pop_context(&popped);
}

}  // namespace ptxprobe::agent
