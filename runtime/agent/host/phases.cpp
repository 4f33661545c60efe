#include "runtime/agent/host/phases.h"

#include <algorithm>
#include <cstdlib>

#include "probes/glob.h"

namespace ptxprobe::agent {
namespace {

using abi::HostCounts;

constexpr size_t kMaxEarlyEntries = size_t{1} << 15;
constexpr uint64_t kIgnoredRange = UINT64_MAX;

constinit std::atomic<bool> has_had_a_range = false;

std::string name_for(std::string_view given) {
  if (given.empty()) return "(unnamed)";
  if (given.size() <= Phases::kMaxNameBytes) return std::string(given);
  size_t size = Phases::kMaxNameBytes - 3;
  while (size != 0 && (given[size] & 0xC0) == 0x80) --size;  // Not inside a UTF-8 character.
  return std::string(given.substr(0, size)) + "...";
}

bool matches_some_names(const std::string& glob, const std::string& path) {
  for (size_t begin = 0; begin < path.size();) {
    for (size_t end = begin; end < path.size();) {
      end = std::min(path.find('/', end + 1), path.size());
      if (probes::glob_matches(glob, path.substr(begin, end - begin))) return true;
    }
    begin = std::min(path.find('/', begin), path.size()) + 1;
  }
  return false;
}

}  // namespace

bool PhasePath::is_selected_for(const Client& client) const {
  const auto matches = [&](const std::string& glob) { return matches_some_names(glob, text); };
  uint64_t answer = answer_;
  if (answer / 2 != client.number)
    answer_ = answer =
        2 * client.number + (std::ranges::any_of(client.settings().phases, matches) ? 1 : 0);
  return answer % 2 != 0;
}

std::shared_ptr<const PhasePath> Phases::intern_path(std::string text) {
  if (const auto found = paths_.find(text); found != paths_.end()) return found->second;
  const auto number = static_cast<uint32_t>(paths_.size() + 1);
  auto path = std::make_shared<const PhasePath>(std::move(text), number);
  if (number != PhasePath::kUnnumbered) paths_.emplace(path->text, path);
  return path;
}

Phases::Phases() {
  if (pthread_key_create(&thread_key_, on_thread_end) != 0) {
    throw std::runtime_error("no key for thread-specific data is left");
  }
  pthread_atfork([] { get().mutex_.lock(); }, [] { get().mutex_.unlock(); },
                 [] { get().on_fork_in_child(); });
}

std::shared_ptr<const PhasePath> Phases::current() {
  if (!has_had_a_range.load(std::memory_order_relaxed)) return nullptr;
  Phases& phases = get();
  const std::lock_guard lock(phases.mutex_);
  return phases.path_of(phases.this_thread());
}

int Phases::push(const void* domain, std::string_view name) {
  has_had_a_range = true;
  const std::lock_guard lock(mutex_);
  Thread& thread = this_thread();
  const auto level = std::ranges::count(thread.pushed, domain, &Range::domain) + thread.ignored;
  if (thread.pushed.size() == kMaxOpen) {
    ++thread.ignored;
    count(&HostCounts::ignored_ranges);
  } else {
    thread.path_epoch = 0;
    log_beginning(thread.pushed.emplace_back(Range{HostLog::next_id(), domain, name_for(name)}),
                  thread);
  }
  return static_cast<int>(level);
}

int Phases::pop(const void* domain) {
  const std::lock_guard lock(mutex_);
  Thread& thread = this_thread();
  std::vector<Range>& pushed = thread.pushed;
  const auto depth = std::ranges::count(pushed, domain, &Range::domain);
  if (thread.ignored != 0) return static_cast<int>(depth + --thread.ignored);
  if (depth == 0) {
    count(&HostCounts::unmatched_pops);
    return -1;
  }
  const auto last = std::ranges::find(pushed.rbegin(), pushed.rend(), domain, &Range::domain);
  log_ending(*last, false);
  pushed.erase(std::prev(last.base()));
  thread.path_epoch = 0;
  return static_cast<int>(depth - 1);
}

uint64_t Phases::start(std::string_view name) {
  has_had_a_range = true;
  const std::lock_guard lock(mutex_);
  if (started_.size() == kMaxOpen) {
    count(&HostCounts::ignored_ranges);
    return kIgnoredRange;
  }
  ++started_epoch_;
  Range& range = started_.emplace_back(Range{HostLog::next_id(), nullptr, name_for(name)});
  log_beginning(range, this_thread());
  return range.id;
}

void Phases::end(uint64_t id) {
  if (id == kIgnoredRange) return;
  const std::lock_guard lock(mutex_);
  const auto found = std::ranges::find(started_, id, &Range::id);
  if (found == started_.end()) return count(&HostCounts::unmatched_pops);
  log_ending(*found, false);
  started_.erase(found);
  ++started_epoch_;
}

void Phases::record_in(HostLog* log) {
  Phases& phases = get();
  const std::lock_guard lock(phases.mutex_);
  if (std::exchange(phases.has_destination_, true)) ++phases.destination_;
  phases.log_ = log;
  auto entries = std::exchange(phases.early_entries_, {});
  if (log == nullptr) return;
  for (auto& entry : entries) std::visit([&](auto& each) { log->write(each); }, entry);
  for (const auto which :
       {&HostCounts::dropped, &HostCounts::unmatched_pops, &HostCounts::ignored_ranges}) {
    log->count(which, std::exchange(phases.early_counts_.*which, 0));
  }
}

void Phases::on_thread_end(void* state) {
  const std::unique_ptr<Thread> thread(static_cast<Thread*>(state));
  quietly([&] {
    Phases& phases = get();
    const std::lock_guard lock(phases.mutex_);
    for (const Range& range : thread->pushed) phases.log_ending(range, true);
  });
}

void Phases::on_fork_in_child() {
  // The child stays in its parent's phases, but those ranges are the parent's to report.
  ++destination_;
  has_destination_ = false;
  log_ = nullptr;
  early_entries_.clear();
  early_counts_ = {};
  mutex_.unlock();
}

Phases::Thread& Phases::this_thread() {
  if (void* known = pthread_getspecific(thread_key_)) return *static_cast<Thread*>(known);
  auto fresh = std::make_unique<Thread>();
  if (pthread_setspecific(thread_key_, fresh.get()) != 0) throw std::bad_alloc();
  return *fresh.release();
}

const std::shared_ptr<const PhasePath>& Phases::path_of(Thread& thread) {
  if (thread.path_epoch == started_epoch_) return thread.path;
  std::string text;
  auto pushed = thread.pushed.begin();
  auto started = started_.begin();
  while (pushed != thread.pushed.end() || started != started_.end()) {
    const bool is_pushed_next =
        started == started_.end() || (pushed != thread.pushed.end() && pushed->id < started->id);
    if (!text.empty()) text += '/';
    text += (is_pushed_next ? pushed++ : started++)->name;
  }
  thread.path = text.empty() ? nullptr : intern_path(std::move(text));
  thread.path_epoch = started_epoch_;
  return thread.path;
}

void Phases::log_beginning(Range& range, Thread& thread) {
  if (has_destination_ && log_ == nullptr) return;
  abi::HostEntry entry{range.id,
                       {.kind = abi::HostKind::Phase,
                        .thread = thread_id(),
                        .begin = abi::log_time(),
                        .name = range.name,
                        .phase = path_of(thread)->text}};
  if (log_ != nullptr) {
    if (log_->write(entry)) range.logged_in = destination_;
  } else if (early_entries_.size() < kMaxEarlyEntries) {
    early_entries_.emplace_back(std::move(entry));
    range.logged_in = destination_;
  } else {
    count(&HostCounts::dropped);
  }
}

void Phases::log_ending(const Range& range, bool is_unpopped) {
  if (range.logged_in != destination_) return;
  const abi::HostEnding ending{.id = range.id, .end = abi::log_time(), .is_unpopped = is_unpopped};
  if (log_ != nullptr) {
    log_->write(ending);
  } else if (!has_destination_) {
    early_entries_.emplace_back(ending);
  }
}

std::shared_ptr<const PhasePath> PhaseFacts::current(Client& client) {
  if (!has_checked_nvtx_.exchange(true)) {
    if (const char* tool = std::getenv(abi::kNvtxVariable); tool == nullptr || *tool == '\0') {
      client.send(abi::Warn{
          "`phase` lacks NVTX ranges, because nothing asked for phases when the program started; "
          "start it with a spec that names `phase`, or with none"});
    }
  }
  std::shared_ptr<const PhasePath> path = Phases::current();
  if (!path) return path;

  const std::lock_guard lock(mutex_);
  is_announced_.resize(std::max<size_t>(is_announced_.size(), path->number + 1));
  if (is_announced_[path->number]) return path;
  const bool is_numbered = path->number != PhasePath::kUnnumbered;
  client.ask(abi::AddPhase{path->number, is_numbered ? path->text : "(later phases)"});
  if (!is_numbered) {
    client.send(abi::Warn{"a process had more than " + std::to_string(path->number - 1) +
                          " paths, so `phase` shows the rest as \"(later phases)\"; tests of it "
                          "are still exact"});
  }
  is_announced_[path->number] = true;
  return path;
}

}  // namespace ptxprobe::agent
