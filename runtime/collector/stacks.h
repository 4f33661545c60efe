// The call stacks of a run, and how a twin's results take on the stack of their launch.
#pragma once

#include <functional>
#include <mutex>
#include <set>
#include <string_view>
#include <vector>

#include "runtime/abi/site_table.h"

namespace ptxprobe::collector {

/// Keeps one copy of each stack, and numbers them. Thread-safe.
class Stacks {
 public:
  /// Its `outer` must be one of these.
  abi::Stack intern(abi::CallStack stack);

 private:
  struct ContentLess {
    bool operator()(const abi::Stack& a, const abi::Stack& b) const;
  };

  std::mutex mutex_;
  std::set<abi::Stack, ContentLess> all_;
};

/// Which keys or captures show the user's own line. That may be known only with the launch's stack.
enum class Shown { Other, Location, UserFile, UserLine };

/// The launches of one twin from one stack.
struct Attribution {
  abi::StackTexts texts;
  /// The stack of an instruction in them. `opcode` is empty if several are meant. Thread-safe.
  std::function<abi::Stack(const abi::InlineChain&, std::string_view opcode)> locate;

  /// `chain` is an index in the table's chains, or abi::kNoChain.
  abi::Stack stack_at(const abi::SiteTable& table, int32_t chain, std::string_view opcode) const;
  /// What a key or capture of an instruction with `stack` is, given its `value` in the site table.
  abi::Value fill(abi::Value value, Shown shown, const abi::Stack& stack) const;
};

}  // namespace ptxprobe::collector
