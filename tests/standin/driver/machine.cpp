#include "tests/standin/driver/machine.h"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>

#include "ptxparse/diagnostic.h"
#include "ptxparse/image.h"
#include "tests/standin/interpreter/fault.h"

namespace ptxprobe::standin {
namespace {

constexpr std::chrono::microseconds kNap{200};

// Never destroyed: programs call the driver from their exit handlers.
std::atomic<Machine*> the_machine = nullptr;

CUresult complain(const char* heading, const std::exception& error, CUresult result) {
  std::fprintf(stderr, "stand-in: %s: %s\n", heading, error.what());
  return result;
}

CUresult complain(const Fault& fault) {
  switch (fault.kind()) {
    case FaultKind::kInvalidPtx: return complain("invalid PTX", fault, CUDA_ERROR_INVALID_PTX);
    case FaultKind::kUnsupported: return complain("not modelled", fault, CUDA_ERROR_NOT_SUPPORTED);
    case FaultKind::kIllegalAddress: return complain("fault", fault, CUDA_ERROR_ILLEGAL_ADDRESS);
    case FaultKind::kMisalignedAddress:
      return complain("fault", fault, CUDA_ERROR_MISALIGNED_ADDRESS);
    case FaultKind::kIllegalInstruction:
      return complain("fault", fault, CUDA_ERROR_ILLEGAL_INSTRUCTION);
    case FaultKind::kDeadlock: return complain("fault", fault, CUDA_ERROR_LAUNCH_TIMEOUT);
    case FaultKind::kTrap: break;
  }
  return complain("fault", fault, CUDA_ERROR_LAUNCH_FAILED);
}

}  // namespace

void Machine::FairMutex::lock() {
  const uint32_t turn = next_++;
  for (uint32_t now = serving_; now != turn; now = serving_) serving_.wait(now);
}

void Machine::FairMutex::unlock() {
  ++serving_;
  serving_.notify_all();
}

Machine::Machine() : settings(Settings::from_environment()), pid_(getpid()) {
  if (!settings.log.empty()) {
    log.open(settings.log);
    if (!log) throw std::runtime_error("cannot write " + settings.log);
  }
  // The program's signals are not for this thread.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  std::thread([this] { run_streams(); }).detach();
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

CUresult Machine::initialise() {
  try {
    static auto* const machine = new Machine();
    if (machine->settings.devices == 0) return CUDA_ERROR_NO_DEVICE;
    the_machine = machine;
    return machine->pid_ == getpid() ? CUDA_SUCCESS : CUDA_ERROR_NOT_INITIALIZED;
  } catch (const std::exception& error) {
    return complain("cannot start", error, CUDA_ERROR_INVALID_VALUE);
  }
}

CUresult Machine::enter(const std::function<void(Machine&)>& body) {
  Machine* machine = the_machine;
  if (machine == nullptr || machine->pid_ != getpid()) return CUDA_ERROR_NOT_INITIALIZED;
  const std::lock_guard lock(machine->mutex_);
  try {
    body(*machine);
    return CUDA_SUCCESS;
  } catch (const DriverError& error) {
    return error.result;
  } catch (const Fault& fault) {
    return complain(fault);
  } catch (const ptxparse::ParseError& error) {
    return complain("invalid PTX", error, CUDA_ERROR_INVALID_PTX);
  } catch (const ptxparse::ImageError& error) {
    return complain("invalid image", error, CUDA_ERROR_INVALID_IMAGE);
  } catch (const std::bad_alloc&) {
    return CUDA_ERROR_OUT_OF_MEMORY;
  } catch (const std::exception& error) {
    return complain("internal error", error, CUDA_ERROR_UNKNOWN);
  }
}

std::vector<CUcontext>& Machine::context_stack() {
  // Not a thread_local: exit handlers run after the main thread's thread-local destructors.
  using Stack = std::vector<CUcontext>;
  static const pthread_key_t key = [] {
    pthread_key_t made{};
    pthread_key_create(&made, [](void* stack) { delete static_cast<Stack*>(stack); });
    return made;
  }();
  if (pthread_getspecific(key) == nullptr) pthread_setspecific(key, new Stack);
  return *static_cast<Stack*>(pthread_getspecific(key));
}

bool& Machine::per_thread_default() {
  thread_local bool is_set = false;
  return is_set;
}

CUstreamCaptureMode& Machine::capture_mode() {
  thread_local CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
  return mode;
}

void Machine::check_captures() {
  if (capture_mode() == CU_STREAM_CAPTURE_MODE_RELAXED) return;
  invalidate_captures([](const CUstream_st& stream) {
    if (stream.capturing_thread == std::this_thread::get_id()) {
      return stream.capture_mode != CU_STREAM_CAPTURE_MODE_RELAXED;
    }
    return stream.capture_mode == CU_STREAM_CAPTURE_MODE_GLOBAL &&
           capture_mode() == CU_STREAM_CAPTURE_MODE_GLOBAL;
  });
}

void Machine::invalidate_captures(const std::function<bool(const CUstream_st&)>& conflicts) {
  bool has_conflict = false;
  for (const auto& [handle, stream] : streams.all()) {
    if (stream->capture == CU_STREAM_CAPTURE_STATUS_NONE || !conflicts(*stream)) continue;
    stream->capture = CU_STREAM_CAPTURE_STATUS_INVALIDATED;
    has_conflict = true;
  }
  require(!has_conflict, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
}

CUctx_st& Machine::context() { return context(nullptr); }

CUctx_st& Machine::context(CUcontext handle) {
  if (handle == nullptr) {
    require(!context_stack().empty(), CUDA_ERROR_INVALID_CONTEXT);
    handle = context_stack().back();
  }
  CUctx_st& found = contexts.at(handle, CUDA_ERROR_CONTEXT_IS_DESTROYED);
  require(found.is_active, CUDA_ERROR_CONTEXT_IS_DESTROYED);
  require(found.error == CUDA_SUCCESS, found.error);
  return found;
}

CUctx_st& Machine::primary_context(CUdevice device) {
  require(static_cast<uint32_t>(device) < settings.devices, CUDA_ERROR_INVALID_DEVICE);
  for (const auto& [handle, candidate] : contexts.all()) {
    if (candidate->is_primary && candidate->device == device) return *candidate;
  }
  return contexts.add({.device = device, .is_primary = true, .is_active = false});
}

void Machine::reset(CUctx_st& context) {
  drain(context);
  functions.remove_if(
      [&](const CUfunc_st& function) { return function.module->context == &context; });
  const auto is_owned = [&](const auto& object) { return object.context == &context; };
  modules.remove_if(is_owned);
  streams.remove_if(is_owned);
  events.remove_if(is_owned);
  memory.release_all(&context);
  context = {context.device, context.is_primary, false, context.references};
}

void Machine::destroy(CUctx_st& context) {
  reset(context);
  if (!context_stack().empty() && context_stack().back() == &context) context_stack().pop_back();
  contexts.remove(context);
}

void Machine::unload(CUmod_st& module) {
  drain(*module.context);
  functions.remove_if([&](const CUfunc_st& function) { return function.module == &module; });
  modules.remove(module);
}

CUstream_st& Machine::stream(CUstream handle) {
  if (handle == nullptr) handle = per_thread_default() ? CU_STREAM_PER_THREAD : CU_STREAM_LEGACY;
  if (handle == CU_STREAM_LEGACY || handle == CU_STREAM_PER_THREAD) {
    CUctx_st& owner = context();
    CUstream& known = handle == CU_STREAM_LEGACY ? owner.legacy_stream
                                                 : owner.thread_streams[std::this_thread::get_id()];
    if (known == nullptr) known = &streams.add({&owner});
    return *known;
  }
  CUstream_st& found = streams.at(handle);
  require(!found.is_destroyed, CUDA_ERROR_INVALID_HANDLE);
  context(found.context);
  return found;
}

uint64_t Machine::enqueue(CUstream_st& stream, std::function<Grid::Progress()> advance) {
  require(stream.capture == CU_STREAM_CAPTURE_STATUS_NONE, CUDA_ERROR_NOT_SUPPORTED);
  stream.queue.push_back({std::move(advance), ++last_ticket_});
  queued_.notify_one();
  return last_ticket_;
}

uint64_t Machine::enqueue_action(CUstream_st& stream, std::function<void()> action) {
  return enqueue(stream, [action = std::move(action)] {
    action();
    return Grid::Progress::kFinished;
  });
}

bool Machine::is_pending(uint64_t ticket) const {
  return std::ranges::any_of(streams.all(), [&](const auto& entry) {
    return std::ranges::binary_search(entry.second->queue, ticket, {}, &Operation::ticket);
  });
}

bool Machine::is_idle(const CUstream_st& stream) const {
  return stream.queue.empty() && may_start(stream, UINT64_MAX);
}

bool Machine::may_start(const CUstream_st& stream, uint64_t ticket) const {
  const CUstream_st* legacy = stream.context->legacy_stream;
  return std::ranges::none_of(streams.all(), [&](const auto& entry) {
    const CUstream_st& other = *entry.second;
    const bool is_ordered = other.context == stream.context && other.is_blocking &&
                            stream.is_blocking && (&other == legacy || &stream == legacy);
    return is_ordered && !other.queue.empty() && other.queue.front().ticket < ticket;
  });
}

void Machine::wait_for(uint64_t ticket, CUcontext context) {
  finished_.wait(mutex_, [&] { return !is_pending(ticket); });
  this->context(context);
}

void Machine::drain(CUctx_st& context) {
  const uint64_t last = last_ticket_;
  finished_.wait(mutex_, [&] {
    return std::ranges::none_of(streams.all(), [&](const auto& entry) {
      const CUstream_st& stream = *entry.second;
      return stream.context->is_part_of(context) && !stream.queue.empty() &&
             stream.queue.front().ticket <= last;
    });
  });
}

void Machine::await_loads(CUcontext context) {
  finished_.wait(mutex_, [&] { return !loading_.contains(&context->home()); });
}

void Machine::synchronise(CUctx_st& context) {
  invalidate_captures(
      [&](const CUstream_st& stream) { return stream.context->is_part_of(context); });
  drain(context);
  this->context(&context);
}

Grid::Progress Machine::advance(CUstream_st& stream) {
  CUresult& error = stream.context->error;
  try {
    if (error == CUDA_SUCCESS) {
      const Grid::Progress progress = stream.queue.front().advance();
      if (progress != Grid::Progress::kFinished) return progress;
    }
  } catch (const Fault& fault) {
    error = complain(fault);
  }
  if (log.is_open()) log.flush();
  stream.queue.pop_front();
  finished_.notify_all();
  return Grid::Progress::kFinished;
}

void Machine::run_streams() {
  while (true) {
    const std::lock_guard lock(mutex_);
    bool has_work = false;
    bool has_moved = false;
    for (const auto& [handle, stream] : streams.all()) {
      if (stream->queue.empty()) continue;
      has_work = true;
      if (!may_start(*stream, stream->queue.front().ticket)) continue;
      has_moved |= advance(*stream) != Grid::Progress::kWaiting;
    }
    streams.remove_if(
        [](const CUstream_st& stream) { return stream.is_destroyed && stream.queue.empty(); });
    if (!has_work) {
      queued_.wait(mutex_);
    } else if (!has_moved) {
      queued_.wait_for(mutex_, kNap);
    }
  }
}

CUmod_st& Machine::load(std::shared_ptr<const ptxparse::Module> source, CUctx_st& user) {
  CUctx_st& context = user.home();
  const auto entry = loading_.insert(&context);
  drain(context);
  loading_.erase(entry);
  finished_.notify_all();
  return modules.add({&context, nullptr,
                      std::make_unique<LoadedModule>(std::move(source), memory, context.device)});
}

CUmod_st& Machine::instance(CUlib_st& library, CUctx_st& context) {
  const auto find = [&]() -> CUmod_st* {
    for (const auto& [handle, module] : modules.all()) {
      if (module->library == &library && module->context == &context.home()) return module.get();
    }
    return nullptr;
  };
  if (CUmod_st* known = find()) return *known;
  CUmod_st& module = load(library.source, context);
  if (CUmod_st* known = find()) {  // Another thread's load ended first.
    modules.remove(module);
    return *known;
  }
  module.library = &library;
  return module;
}

CUfunc_st& Machine::function(CUmod_st& module, const std::string& name) {
  if (const auto known = module.functions.find(name); known != module.functions.end())
    return *known->second;
  std::shared_ptr<const Kernel> kernel = module.loaded->decode(name);
  require(kernel != nullptr, CUDA_ERROR_NOT_FOUND);
  return *(module.functions[name] = &functions.add({&module, std::move(kernel)}));
}

CUfunc_st& Machine::function(const void* handle, CUctx_st& context) {
  if (const CUkern_st* kernel = kernels.find(handle)) {
    return function(instance(*kernel->library, context), kernel->name);
  }
  CUfunc_st& found = functions.at(handle);
  require(found.module->context == &context.home(), CUDA_ERROR_INVALID_HANDLE);
  return found;
}

int Machine::attribute(const CUfunc_st& function, CUfunction_attribute attribute) const {
  const Kernel& kernel = *function.kernel;
  const CUmod_st& module = *function.module;
  if (function.attributes.contains(attribute)) return function.attributes.at(attribute);
  if (module.library != nullptr && module.library->kernels.contains(kernel.name())) {
    const FunctionAttributes& inherited =
        module.library->kernels.at(kernel.name())->attributes[module.context->device];
    if (inherited.contains(attribute)) return inherited.at(attribute);
  }
  require(attribute >= 0 && attribute < CU_FUNC_ATTRIBUTE_MAX);
  switch (attribute) {
    case CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK: return kernel.max_threads;
    case CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES: return kernel.static_shared_bytes;
    case CU_FUNC_ATTRIBUTE_CONST_SIZE_BYTES: return kernel.const_bytes;
    case CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES: return kernel.functions[kernel.entry].frame_bytes;
    case CU_FUNC_ATTRIBUTE_NUM_REGS: return 32;
    case CU_FUNC_ATTRIBUTE_PTX_VERSION: return module.loaded->source().sm();
    case CU_FUNC_ATTRIBUTE_BINARY_VERSION: return 90;
    case CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES:
      return kMaxSharedBytes - kernel.static_shared_bytes;
    case CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT: return -1;
    default: return 0;
  }
}

}  // namespace ptxprobe::standin
