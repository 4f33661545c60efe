#include "runtime/agent/agent.h"

#include <dlfcn.h>
#include <pthread.h>

#include <cstdio>

#include "runtime/agent/background.h"
#include "runtime/agent/environment.h"
#include "runtime/agent/host/phases.h"

namespace ptxprobe::agent {
namespace {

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
  agent != nullptr ? agent->client().send(std::move(warning))
                   : Client(socket_name).send(std::move(warning));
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
  if (Client* client = inherited->client_) client->close_descriptors();
}

Client& Agent::client() {
  if (Client* client = client_.load(std::memory_order_acquire)) return *client;
  const std::lock_guard lock(client_mutex_);
  if (!owned_client_) owned_client_ = std::make_unique<Client>(socket_name_);
  if (!owned_client_->settle()) return *owned_client_;
  if (!budget_) {
    budget_.emplace(driver_, owned_client_->settings().max_overhead);
    quietly([&] { open_host_log(); });
  }
  client_ = owned_client_.get();
  return *owned_client_;
}

void Agent::open_host_log() {
  if (owned_client_->settings().has_host_log) {
    host_log_.emplace(*owned_client_);
    if (hooks_.traces_host()) host_trace_.emplace(*this, *host_log_);
  }
  Phases::record_in(host_log_ ? &*host_log_ : nullptr);
}

HostTrace* Agent::host_trace() {
  if (!hooks_.traces_host() || !quietly([&] { client(); }) || client_ == nullptr) return nullptr;
  return host_trace_ ? &*host_trace_ : nullptr;
}

HostTrace* Agent::running_host_trace() {
  Agent* agent = root;
  return agent != nullptr && agent->client_ != nullptr ? agent->host_trace() : nullptr;
}

bool Agent::is_in_chosen_phase() {
  const std::vector<std::string>& globs = client().settings().phases;
  if (globs.empty()) return true;
  const std::shared_ptr<const PhasePath> path = Phases::current();
  return path && path->is_selected_by(globs);
}

OverheadBudget& Agent::budget() {
  client();
  if (client_ == nullptr) throw Stalled("ptxprobe has not answered yet");
  return *budget_;
}

bool Agent::has_backlog() const {
  const Client* client = client_;
  return client != nullptr && shared(client->header().unflushed).load() != 0;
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

void Agent::after_launch(const PlannedLaunch& launch) {
  if (!launch.twin()) return;
  if (contexts_.is_exiting()) quietly([&] { launch.context()->drain(); });
  if (launch.twin()->emits_events() && client().settings().stop_on_event) {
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
  if (is_stopping_.exchange(true)) return;  // An earlier try found ptxprobe gone.
  contexts_.drain_at_exit();
  if (host_trace_) host_trace_->harvest();
  flush_stdout();
  client().ask(abi::Stop{});
}

std::shared_ptr<Context> Agent::context_for(const KernelHandle& handle, Stream stream) {
  CUcontext context = driver_.stream_context.get<CUcontext>(stream.handle);
  if (handle.context != nullptr && handle.context != context &&
      handle.context != primary_of_green(driver_, stream.handle)) {
    throw std::runtime_error("the function and the stream belong to different contexts");
  }
  if (auto known = contexts_.find(context)) return known;
  return contexts_.add(context, client());
}

void Agent::begin_probing() {
  if (host_trace_) host_log_->sync_allocations();
  if (has_probed_.load(std::memory_order_relaxed) || has_probed_.exchange(true)) return;
  // Registered after the handlers of the runtime and the driver, it runs before them.
  std::atexit(on_exit);
  quietly([&] {
    // A kernel that is not launched again would otherwise keep an old spec's twins for good.
    contexts_.start_timer([this, last = client().generation()]() mutable {
      const uint32_t generation = client().generation();
      if (std::exchange(last, generation) != generation) modules_.drop_stale_twins(generation);
    });
  });
}

void Agent::drop_image(const Image& image) {
  if (image.was_sent()) quietly([&] { client().send(abi::DropImage{image.id()}); });
}

}  // namespace ptxprobe::agent
