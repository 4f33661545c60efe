// The names of a PyTorch model's layers, as named_modules() gives them.
#pragma once

#include <span>
#include <string>
#include <unordered_map>
#include <vector>

namespace ptxprobe::agent {

/// Modules are known by their addresses. Not thread-safe.
class Layers {
 public:
  struct Name {
    std::string text;
    size_t hash = 0;
  };

  void adopt(const void* parent, const void* child, std::string name);
  /// The module is about to be freed.
  void forget(const void* module);

  /// The name of the first of `running`, the modules that are in a call, innermost first. A module
  /// that belongs to no other has that of its class. Valid until the next call of any member.
  const Name& name_of(std::span<const void* const> running);

 private:
  struct Link {
    const void* parent = nullptr;
    std::string name;
  };

  /// The names on the way from `ancestor` down to `module`, or with none, from the topmost. Empty
  /// if there is no such way.
  std::string path(const void* ancestor, const void* module, std::vector<const void*>& seen) const;

  std::unordered_map<const void*, std::vector<Link>> parents_;
  std::unordered_map<const void*, std::vector<const void*>> children_;
  std::unordered_map<uint64_t, Name> names_;  ///< By the StackKey of `running`.
};

}  // namespace ptxprobe::agent
