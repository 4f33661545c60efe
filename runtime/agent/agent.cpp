#include "runtime/agent/agent.h"

#include <dlfcn.h>
#include <pthread.h>

#include <cstdio>

namespace ptxprobe::agent {
namespace {

constinit std::atomic<Agent*> root = nullptr;

/// Flushes what the program has printed, unless one of its threads is printing now.
void flush_stdout() {
  if (ftrylockfile(stdout) != 0) return;
  std::fflush(stdout);
  funlockfile(stdout);
}

}  // namespace

Agent* Agent::get() {
  Agent* agent = root.load(std::memory_order_acquire);
  if (agent != nullptr) return agent;
  // No lock here: dlopen takes the loader's lock, which a caller in a constructor already holds.
  if (void* library = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD)) {
    quietly([&] {
      std::unique_ptr<Agent> fresh(new Agent(library));
      if (!root.compare_exchange_strong(agent, fresh.get())) return;
      agent = fresh.release();
      pthread_atfork(nullptr, nullptr, on_fork);
    });
  }
  dlerror();  // Clears the agent's own failed look-ups.
  return agent;
}

void Agent::report(abi::Warn warning) {
  const char* socket_name = setting(abi::kSocketVariable);
  if (socket_name == nullptr) return;
  Agent* agent = get();
  agent != nullptr ? agent->client().send(std::move(warning))
                   : Client(socket_name).send(std::move(warning));
}

Agent::Agent(void* library) : driver{library} {
  if (const char* name = setting(abi::kSocketVariable)) socket_name_ = name;
}

void Agent::on_exit() {
  const InsideAgent inside;
  // From a signal handler that interrupted a hook, any of the locks may be this thread's own.
  if (Agent* agent = root; agent != nullptr && !inside.is_nested()) {
    quietly([&] { agent->contexts.drain_at_exit(); });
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
  if (!owned_client_->finish_hello()) return *owned_client_;
  if (!budget_) {
    budget_.emplace(driver, owned_client_->settings().max_overhead);
    if (owned_client_->settings().profile.is_on()) profiler_.emplace(*this);
    quietly([&] {
      if (owned_client_->settings().has_host_log) {
        host_log_.emplace(*owned_client_);
        if (hooks.traces_host()) host_trace_.emplace(*this, *host_log_);
      }
      Phases::record_in(host_log_ ? &*host_log_ : nullptr);
    });
  }
  client_ = owned_client_.get();
  return *owned_client_;
}

HostTrace* Agent::host_trace() {
  if (!hooks.traces_host() || !quietly([&] { client(); }) || client_ == nullptr) return nullptr;
  return host_trace_ ? &*host_trace_ : nullptr;
}

HostTrace* Agent::running_host_trace() {
  Agent* agent = root;
  return agent != nullptr && agent->client_ != nullptr ? agent->host_trace() : nullptr;
}

Profiler* Agent::profiler() {
  if (client_ == nullptr && (!quietly([&] { client(); }) || client_ == nullptr)) return nullptr;
  return profiler_ ? &*profiler_ : nullptr;
}

Profiler* Agent::running_profiler() {
  Agent* agent = root;
  return agent != nullptr && agent->client_ != nullptr ? agent->profiler() : nullptr;
}

OverheadBudget& Agent::budget() {
  client();
  if (client_ == nullptr) throw Stalled("ptxprobe has not answered yet");
  return *budget_;
}

void Agent::after_launch(const PlannedLaunch& launch) {
  if (!launch.twin()) return;
  if (contexts.is_exiting()) quietly([&] { launch.context()->drain(); });
  if (launch.twin()->emits_events() && client().settings().stop_on_event) {
    quietly([&] { stop_on_event(*launch.context(), launch.stream()); });
  }
}

void Agent::stop_on_event(Context& context, Stream stream) {
  // A kernel that faults may have shipped events first.
  quietly([&] {
    const RelaxedCapture relaxed(driver);
    const uint64_t ticket = contexts.ticket();
    driver.synchronize_stream.must(stream.handle);
    contexts.synchronized(stream, ticket);
  });
  if (!context.has_shipped()) return;
  const std::lock_guard lock(stop_mutex_);
  if (is_stopping_.exchange(true)) return;  // An earlier try found ptxprobe gone.
  contexts.drain_at_exit();
  if (host_trace_) host_trace_->harvest();
  flush_stdout();
  client().ask(abi::Stop{});
}

void Agent::begin_probing() {
  if (host_trace_) host_log_->sync_allocations();
  if (has_probed_.load(std::memory_order_relaxed) || has_probed_.exchange(true)) return;
  // Registered after the handlers of the runtime and the driver, it runs before them.
  std::atexit(on_exit);
  quietly([&] {
    // A kernel that is not launched again would otherwise keep an old spec's twins for good.
    contexts.start_timer([this, last = client().generation()]() mutable {
      const uint32_t generation = client().generation();
      if (std::exchange(last, generation) != generation) modules.drop_stale_twins(generation);
    });
  });
}

}  // namespace ptxprobe::agent
