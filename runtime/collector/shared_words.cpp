#include "runtime/collector/shared_words.h"

#include <chrono>

#include "runtime/abi/layout.h"
#include "support/handles.h"
#include "support/sleep.h"

namespace ptxprobe::collector {

SharedWords::Member::Member(SharedWords& words, uint32_t& word) : words_(words), word_(word) {
  const std::lock_guard lock(words_.mutex_);
  words_.words_.insert(&word_);
}

SharedWords::Member::~Member() {
  const std::lock_guard lock(words_.mutex_);
  words_.words_.erase(words_.words_.find(&word_));
}

void SharedWords::advance() {
  const std::lock_guard lock(mutex_);
  for (uint32_t* word : words_) {
    uint32_t seen = shared(*word).load();
    if (seen != abi::kSilencedHeartbeat) shared(*word).compare_exchange_strong(seen, seen + 1);
  }
}

std::jthread start_heartbeat(SharedWords& words) {
  return std::jthread([&words](const std::stop_token& stop) {
    while (sleep_unless_stopped(stop, std::chrono::milliseconds(50))) words.advance();
  });
}

}  // namespace ptxprobe::collector
