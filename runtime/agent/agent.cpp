#include "runtime/agent/agent.h"

#include <dlfcn.h>
#include <pthread.h>

#include <cstdio>

#include "runtime/agent/background.h"
#include "runtime/agent/environment.h"
#include "runtime/agent/host/phases.h"
#include "runtime/agent/host/traced_call.h"
#include "runtime/agent/host/traced_launch.h"

namespace ptxprobe::agent {
namespace {

using abi::Outcome;

constinit std::atomic<Agent*> root = nullptr;

/// Saves what the program has printed, unless one of its threads is printing now.
void flush_stdout() {
  if (ftrylockfile(stdout) != 0) return;
  std::fflush(stdout);
  funlockfile(stdout);
}

}  // namespace

Agent* Agent::get() {
  Agent* agent = root.load(std::memory_order_acquire);
  if (agent != nullptr) return agent;
  // No lock: this takes the loader's, which a thread that calls from a constructor already has.
  if (void* library = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD)) {
    quietly([&] {
      std::unique_ptr<Agent> fresh(new Agent(library));
      if (!root.compare_exchange_strong(agent, fresh.get())) return;
      agent = fresh.release();
      pthread_atfork(nullptr, nullptr, on_fork);
    });
  }
  dlerror();  // What was not found is not the program's error.
  return agent;
}

void Agent::report(abi::Warn warning) {
  const char* socket_name = setting(abi::kSocketVariable);
  if (socket_name == nullptr) return;
  Agent* agent = get();
  agent != nullptr ? agent->session().tell(std::move(warning))
                   : Session(socket_name).tell(std::move(warning));
}

Agent::Agent(void* library) : driver_{library} {
  if (const char* name = setting(abi::kSocketVariable)) socket_name_ = name;
}

void Agent::on_exit() {
  const InsideAgent inside;
  // From a signal handler that interrupted a hook, any of the locks may be this thread's own.
  if (Agent* agent = root; agent != nullptr && !inside.is_nested()) {
    quietly([&] { agent->contexts_.drain_at_exit(); });
  }
}

void Agent::on_fork() {
  Agent* inherited = root.exchange(nullptr);
  if (inherited == nullptr) return;
  if (Session* session = inherited->session_) session->close_in_child();
}

Session& Agent::session() {
  if (Session* session = session_.load(std::memory_order_acquire)) return *session;
  const std::lock_guard lock(session_mutex_);
  if (!owned_session_) owned_session_ = std::make_unique<Session>(socket_name_);
  if (!owned_session_->settle()) return *owned_session_;
  if (!budget_) {
    budget_.emplace(driver_, owned_session_->settings().max_overhead);
    quietly([&] { open_host_log(); });
  }
  session_ = owned_session_.get();
  return *owned_session_;
}

void Agent::open_host_log() {
  if (owned_session_->settings().has_host_log) {
    host_log_.emplace(*owned_session_);
    if (hooks_.traces_host()) host_trace_.emplace(*this, *host_log_);
  }
  Phases::record_in(host_log_ ? &*host_log_ : nullptr);
}

HostTrace* Agent::host_trace() {
  if (!hooks_.traces_host() || !quietly([&] { session(); }) || session_ == nullptr) return nullptr;
  return host_trace_ ? &*host_trace_ : nullptr;
}

HostTrace* Agent::running_host_trace() {
  Agent* agent = root;
  return agent != nullptr && agent->session_ != nullptr ? agent->host_trace() : nullptr;
}

bool Agent::is_in_chosen_phase() {
  const std::vector<std::string>& globs = session().settings().phases;
  if (globs.empty()) return true;
  const std::shared_ptr<const PhasePath> path = Phases::current();
  return path && path->is_selected_by(globs);
}

OverheadBudget& Agent::budget() {
  session();
  if (session_ == nullptr) throw Stalled("ptxprobe has not answered yet");
  return *budget_;
}

bool Agent::has_backlog() const {
  const Session* session = session_;
  return session != nullptr && shared(session->header().unflushed).load() != 0;
}

bool Agent::is_capturing(Stream stream) const {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  const CUresult result = driver_.capture_status(stream.handle, &status);
  return result == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT || status != CU_STREAM_CAPTURE_STATUS_NONE;
}

void Agent::hold_if_stopping() {
  if (!is_stopping_.load(std::memory_order_relaxed)) return;
  const std::lock_guard wait(stop_mutex_);
}

CUresult Agent::launch(const Launch& launch, const Submit& submit) {
  if (launch.function == nullptr || is_capturing(launch.stream)) {
    return submit(launch.function, launch.arguments);
  }
  PlannedLaunch planned(*this, launch, {}, true);
  HostTrace* trace = host_trace();
  const CUresult result =
      trace != nullptr ? trace_launch(*trace, planned, submit) : planned.submit(submit);
  if (result == CUDA_SUCCESS) after_launch(planned);
  return result;
}

void Agent::after_launch(const PlannedLaunch& launch) {
  if (!launch.twin()) return;
  if (contexts_.is_exiting()) quietly([&] { launch.context()->drain(); });
  if (launch.twin()->emits_events() && session().settings().stop_on_event) {
    quietly([&] { stop_on_event(*launch.context(), launch.stream()); });
  }
}

void Agent::stop_on_event(Context& context, Stream stream) {
  // A kernel that faults may have shipped events first.
  quietly([&] {
    const RelaxedCapture relaxed(driver_);
    const uint64_t ticket = contexts_.ticket();
    driver_.synchronize_stream.must(stream.handle);
    contexts_.synchronized(stream, ticket);
  });
  if (!context.has_shipped()) return;
  const std::lock_guard lock(stop_mutex_);
  if (is_stopping_.exchange(true)) return;  // It was tried, and ptxprobe is gone.
  contexts_.drain_at_exit();
  if (host_trace_) host_trace_->harvest();
  flush_stdout();
  session().ask(abi::Stop{});
}

std::shared_ptr<Context> Agent::context_for(const KernelHandle& handle, Stream stream) {
  CUcontext context = nullptr;
  driver_.stream_context.must(stream.handle, &context);
  if (handle.context != nullptr && handle.context != context &&
      handle.context != primary_behind(driver_, stream.handle)) {
    throw std::runtime_error("the function and the stream belong to different contexts");
  }
  if (auto known = contexts_.find(context)) return known;
  return contexts_.add(context, session());
}

void Agent::begin_probing() {
  if (host_trace_) host_log_->settle_memory();
  if (has_probed_.load(std::memory_order_relaxed) || has_probed_.exchange(true)) return;
  // Registered after the handlers of the runtime and the driver, it runs before them.
  std::atexit(on_exit);
  quietly([&] {
    // A kernel that is not launched again would otherwise keep an old spec's twins for good.
    contexts_.start_timer([this, swept = session().generation()]() mutable {
      const uint32_t generation = session().generation();
      if (std::exchange(swept, generation) != generation) modules_.drop_stale_twins(generation);
    });
  });
}

void Agent::launched_legacy(CUfunction function, Stream stream) {
  if (is_capturing(stream)) return;
  PlannedLaunch planned(*this, {.function = function, .stream = stream}, {Outcome::LegacyLaunch});
  planned.commit();
  if (HostTrace* trace = host_trace()) trace_past_launch(*trace, planned);
}

void Agent::count_unwanted(Kernel& kernel, Outcome outcome, uint64_t launches) {
  launches_ += launches;
  kernel.launches() += launches;
  kernel.tally(session(), {outcome}, launches);
}

CUresult Agent::unload(const void* owner, const Proceed& proceed) {
  // Once it is unloaded, another thread may be given the same handle.
  std::shared_ptr<Image> image;
  quietly([&] { image = modules_.image_of(owner); });
  const CUresult result = proceed();
  if (result != CUDA_SUCCESS) return result;
  quietly([&] {
    modules_.unloaded(image);
    if (!image || !image->was_sent()) return;
    drop_image(*image);
    contexts_.collect_garbage();
  });
  return result;
}

void Agent::drop_image(const Image& image) {
  if (image.was_sent()) quietly([&] { session().tell(abi::DropImage{image.id()}); });
}

CUresult Agent::destroy_context(CUcontext context, const Proceed& proceed) {
  const auto paused = contexts_.pause_timer();
  graphs_.leave(context);
  quietly([&] { contexts_.drain(context); });
  const CUresult result = leaving(context, proceed);
  if (result == CUDA_SUCCESS) quietly([&] { forget_context(context); });
  return result;
}

CUresult Agent::destroy_green_context(CUgreenCtx green, const Proceed& proceed) {
  CUcontext context = nullptr;
  if (!driver_.context_of_green.ok(&context, green)) return proceed();
  const CUresult result = destroy_context(context, proceed);
  quietly([&] { contexts_.collect_bequests(); });
  return result;
}

void Agent::attached(CUcontext context) {
  const std::lock_guard lock(retains_mutex_);
  attachments_.insert(context);
}

CUresult Agent::detach_context(CUcontext context, const Proceed& proceed) {
  std::unique_lock lock(retains_mutex_);
  const bool has_other_users = !attachments_.extract(context).empty();
  lock.unlock();
  if (!has_other_users) return destroy_context(context, proceed);
  const CUresult result = proceed();
  if (result != CUDA_SUCCESS) quietly([&] { attached(context); });
  return result;
}

CUresult Agent::leaving(CUcontext context, const Proceed& proceed) {
  HostTrace* trace = running_host_trace();
  const std::shared_ptr<void> paused = trace != nullptr ? trace->leave(context) : nullptr;
  return proceed();
}

void Agent::forget_context(CUcontext context) {
  if (HostTrace* trace = running_host_trace()) trace->context_destroyed(context);
  contexts_.forget(context);
  {
    const std::lock_guard lock(retains_mutex_);
    attachments_.erase(context);
  }
  for (const auto& image : modules_.context_destroyed(context)) drop_image(*image);
}

CUresult Agent::retain_primary(const CUcontext* context, CUdevice device, const Proceed& proceed) {
  std::optional<TracedCall> traced;
  if (HostTrace* trace = host_trace(); trace != nullptr && !is_primary_active(device)) {
    traced.emplace(*trace, abi::HostKind::CreateContext, name_of(Hook::cuDevicePrimaryCtxRetain));
  }
  const CUresult result = traced ? traced->make(proceed) : proceed();
  if (result != CUDA_SUCCESS) return result;
  if (traced) traced->in(*context).log();
  quietly([&] {
    const std::lock_guard lock(retains_mutex_);
    ++retains_[device];
  });
  return result;
}

CUresult Agent::release_primary(CUdevice device, const Proceed& proceed) {
  bool has_other_users = false;
  {
    const std::lock_guard lock(retains_mutex_);
    if (const auto found = retains_.find(device); found != retains_.end() && found->second > 0) {
      has_other_users = --found->second > 0;
    }
  }
  // Libraries retain and release in passing, which must not wait for the program's kernels.
  return has_other_users ? proceed() : reset_primary(device, proceed);
}

CUresult Agent::reset_primary(CUdevice device, const Proceed& proceed) {
  CUcontext context = nullptr;
  if (!is_primary_active(device) || !driver_.retain_primary.ok(&context, device)) return proceed();
  const auto paused = contexts_.pause_timer();
  graphs_.leave(context);
  quietly([&] { contexts_.drain(context); });
  driver_.release_primary(device);
  const CUresult result = leaving(context, proceed);
  if (!is_primary_active(device)) quietly([&] { forget_context(context); });
  return result;
}

bool Agent::is_primary_active(CUdevice device) const {
  unsigned flags = 0;
  int active = 0;
  return driver_.primary_state.ok(device, &flags, &active) && active != 0;
}

}  // namespace ptxprobe::agent
