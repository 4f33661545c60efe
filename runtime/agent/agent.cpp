#include "runtime/agent/agent.h"

#include <dlfcn.h>
#include <pthread.h>

#include <cstdio>

namespace ptxprobe::agent {
namespace {

constinit std::atomic<Process*> only_process = nullptr;

/// Never destroyed.
constinit union Root {
  ~Root() {}  // NOLINT(modernize-use-equals-default): that would be deleted.
  std::atomic<std::shared_ptr<Agent>> agent{};
} root;

/// A thread that waits for a kernel stays in its hook for as long as that runs.
constexpr std::chrono::seconds kHookTimeout{10};

constexpr std::chrono::milliseconds kFlushPeriod{200};

using Messages = Guarded<std::vector<std::function<void(Client&)>>>;
constinit std::atomic<Messages*> lasting_messages = nullptr;

/// Flushes what the program has printed, unless one of its threads is printing now.
void flush_stdout() {
  if (ftrylockfile(stdout) != 0) return;
  std::fflush(stdout);
  funlockfile(stdout);
}

}  // namespace

Attachment Attachment::of_environment() {
  const char* name = setting(abi::kSocketVariable);
  return name != nullptr ? Attachment{name, needs_in_environment()} : Attachment{};
}

Process* Process::get() {
  Process* process = only_process.load(std::memory_order_acquire);
  if (process != nullptr) return process;
  // No lock here: dlopen takes the loader's lock, which a caller in a constructor already holds.
  if (void* library = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD)) {
    quietly([&] {
      auto fresh = std::make_unique<Process>(library);
      if (!only_process.compare_exchange_strong(process, fresh.get())) return;
      process = fresh.release();
      pthread_atfork(nullptr, nullptr, Agent::on_fork);
    });
  }
  dlerror();  // Clears the agent's own failed look-ups.
  return process;
}

std::shared_ptr<Agent> Agent::get() {
  std::shared_ptr<Agent> agent = root.agent.load();
  if (agent) return agent;
  if (Process* owner = Process::get()) {
    quietly([&] {
      auto fresh = std::make_shared<Agent>(*owner, Attachment::of_environment());
      if (root.agent.compare_exchange_strong(agent, fresh)) agent = std::move(fresh);
    });
  }
  return agent;
}

void Agent::retire(std::shared_ptr<Agent> old) {
  Process& owner = old->process;
  if (HostTrace* trace = old->running_host_trace()) trace->stop_harvesting();
  const auto end = Clock::now() + kHookTimeout;
  while (old.use_count() > 1 && Clock::now() < end)
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  old->finish(false);
  {
    const std::lock_guard lock(old->timers_->mutex);
    old->timers_->are_stopped = true;
  }
  if (old->client_ != nullptr) Phases::record_in(nullptr);
  owner.graphs.restore_all();
  owner.modules.start_over();
  if (old.use_count() > 1 || !old->contexts.are_idle()) {
    if (Client* client = old->client_) client->detach();
    new std::shared_ptr<Agent>(std::move(old));  // A thread or a kernel may still use its memory.
    return;
  }
  const std::vector<ContextGarbage> garbage = old->contexts.release();
  old.reset();
  for (const ContextGarbage& each : garbage) quietly([&] { each.collect(owner.driver); });
}

void Agent::replace(Attachment next) {
  std::shared_ptr<Agent> old = get();
  if (!old) return;
  Process& owner = old->process;
  root.agent = std::make_shared<Agent>(owner, Attachment{});
  if (old->is_attached()) retire(std::move(old));
  owner.buffers.start_over();
  root.agent = std::make_shared<Agent>(owner, std::move(next));
}

void Agent::report(abi::Warn warning) {
  if (const std::shared_ptr<Agent> agent = get()) {
    if (agent->is_attached()) agent->client().send(std::move(warning));
  } else if (const char* socket_name = setting(abi::kSocketVariable)) {
    Client(socket_name).send(std::move(warning));
  }
}

void Agent::tell_all(std::function<void(Client&)> send) {
  const std::shared_ptr<Agent> agent = get();
  if (agent && agent->is_attached()) {
    send(agent->client());
  } else if (const char* socket_name = setting(abi::kSocketVariable);
             !agent && socket_name != nullptr) {
    Client client(socket_name);
    send(client);
  }
  if (!is_imported) return;
  if (lasting_messages == nullptr) lasting_messages = new Messages;  // Python holds the GIL.
  (*lasting_messages)->push_back(std::move(send));
}

Agent::Agent(Process& owner, Attachment attachment)
    : attachment_(std::move(attachment)), process(owner) {}

void Agent::finish(bool is_exiting) {
  if (Profiler* own = running_profiler()) quietly([&] { own->finish(is_exiting); });
  if (has_probed_) quietly([&] { contexts.drain_at_exit(); });
  if (HostTrace* trace = running_host_trace()) quietly([&] { trace->finish(); });
}

void Agent::finish_at_exit() {
  std::atexit([] {
    const InsideAgent inside;
    // From a signal handler that interrupted a hook, any of the locks may be this thread's own.
    if (inside.is_nested()) return;
    if (const std::shared_ptr<Agent> agent = root.agent.load()) agent->finish(true);
  });
}

void Agent::repeat(std::chrono::milliseconds period, std::function<void()> work) {
  run_in_background([timers = timers_, period, work = std::move(work)] {
    while (true) {
      std::this_thread::sleep_for(period);
      const std::shared_lock lock(timers->mutex);
      if (timers->are_stopped) return;
      quietly(work);
    }
  });
}

void Agent::on_fork() {
  // Another thread may have held any lock, even that of `root`. So nothing is destroyed.
  if (only_process.exchange(nullptr) == nullptr) return;
  std::construct_at(&root.agent);
  lasting_messages = nullptr;
  if (Client* client = Client::latest) client->close_descriptors();
}

Client& Agent::client() {
  if (Client* client = client_.load(std::memory_order_acquire)) return *client;
  if (!is_attached()) throw Detached("no ptxprobe is attached");
  const std::lock_guard lock(client_mutex_);
  if (!owned_client_)
    Client::latest = (owned_client_ = std::make_unique<Client>(attachment_.socket_name)).get();
  if (!owned_client_->finish_hello()) return *owned_client_;
  if (!budget_) {
    budget_.emplace(driver, owned_client_->settings().max_overhead);
    if (owned_client_->settings().profile.is_on()) profiler_.emplace(*this);
    quietly([&] {
      if (owned_client_->settings().has_host_log) {
        host_log_.emplace(*owned_client_);
        if (needs(abi::Need::HostTrace)) host_trace_.emplace(*this, *host_log_);
      }
      Phases::record_in(host_log_ ? &*host_log_ : nullptr);
    });
    if (Messages* messages = lasting_messages) {
      for (const auto& send : messages->copy()) quietly([&] { send(*owned_client_); });
    }
  }
  client_ = owned_client_.get();
  return *owned_client_;
}

HostTrace* Agent::host_trace() {
  if (!needs(abi::Need::HostTrace) || !quietly([&] { client(); }) || client_ == nullptr)
    return nullptr;
  return host_trace_ ? &*host_trace_ : nullptr;
}

Profiler* Agent::profiler() {
  if (!needs(abi::Need::Cupti)) return nullptr;
  if (client_ == nullptr && (!quietly([&] { client(); }) || client_ == nullptr)) return nullptr;
  return profiler_ ? &*profiler_ : nullptr;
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
  finish_at_exit();
  quietly([&] {
    repeat(kFlushPeriod, [this, last = client().generation()]() mutable {
      contexts.flush_on_timer([&] {
        // A kernel that is not launched again would otherwise keep an old spec's twins for good.
        const uint32_t generation = client().generation();
        if (std::exchange(last, generation) != generation) modules.drop_stale_twins(generation);
      });
    });
    // A second thread, because the first pauses during a teardown, whose flush may hang too, and
    // its launches wait while the program is in certain calls.
    repeat(kFlushPeriod, [this] { contexts.watch(); });
  });
}

}  // namespace ptxprobe::agent
