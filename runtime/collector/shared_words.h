// Counters in agents' shared memory that ptxprobe increments together: heartbeats, which tell an
// agent that ptxprobe is alive, and generations, which tell it to ask for new twins.
#pragma once

#include <cstdint>
#include <mutex>
#include <set>
#include <thread>

namespace ptxprobe::collector {

/// Thread-safe.
class SharedWords {
 public:
  /// Keeps `word` in the set while it lives.
  class Member {
   public:
    Member(SharedWords& words, uint32_t& word);
    ~Member();
    Member(const Member&) = delete;
    Member& operator=(const Member&) = delete;

   private:
    SharedWords& words_;
    uint32_t& word_;
  };

  /// Adds 1 to each that the agent has not silenced.
  void advance();

 private:
  std::mutex mutex_;
  std::multiset<uint32_t*> words_;
};

/// Advances `words` every 50 ms until the thread is destroyed. It is a thread of its own so that a
/// slow compile or a slow reader of the results is never taken for ptxprobe's death.
std::jthread start_heartbeat(SharedWords& words);

}  // namespace ptxprobe::collector
