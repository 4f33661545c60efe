// Choosing kernels by name.
#pragma once

#include <memory>
#include <span>
#include <string>

namespace ptxprobe::probes {

struct KernelNames {
  std::string mangled;
  std::string demangled;
  std::string short_name;  ///< Demangled, without return type and arguments.
};

/// A glob, which must match a whole name, or "regex:" and a regular expression, which may match
/// any part of one. Cheap to copy, and safe to share between threads.
class KernelPattern {
 public:
  /// Throws std::invalid_argument, with a message for the user, if `text` is empty or malformed.
  explicit KernelPattern(std::string text);

  /// Whether any of the three names matches. Throws std::runtime_error, with a message for the
  /// user, if a regular expression reaches its limit of steps before that is known.
  bool matches(const KernelNames& names) const;
  const std::string& text() const { return text_; }

 private:
  class Regex;
  std::string text_;
  std::shared_ptr<const Regex> regex_;
};

/// Whether `patterns` is empty or one of them matches.
bool selects(std::span<const KernelPattern> patterns, const KernelNames& names);

}  // namespace ptxprobe::probes
