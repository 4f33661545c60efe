// NVIDIA's CUPTI library, which is opened only if a run needs it.
#pragma once

#include <cupti_result.h>

#include <stdexcept>
#include <string>
#include <vector>

namespace ptxprobe::agent {

/// Its text has the cause, and the fix if there is one.
class CuptiError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// It is never closed, and may be copied.
class Cupti {
 public:
  /// Takes the program's own copy, or else the first of `paths` that opens. Throws CuptiError.
  explicit Cupti(const std::vector<std::string>& paths);

  /// These throw CuptiError. Use them through the macros below.
  void* function(const char* name) const;
  void check(const char* name, CUptiResult result) const;

 private:
  void* library_ = nullptr;
};

}  // namespace ptxprobe::agent

// NOLINTBEGIN(bugprone-macro-parentheses): `name` is that of a function.
/// Calls one of CUPTI's functions, and gives its result.
#define PTXPROBE_TRY_CUPTI(cupti, name, ...) \
  reinterpret_cast<decltype(&name)>((cupti).function(#name))(__VA_ARGS__)
/// The same, but a failure throws CuptiError.
#define PTXPROBE_CUPTI(cupti, name, ...) \
  (cupti).check(#name, PTXPROBE_TRY_CUPTI(cupti, name, __VA_ARGS__))
// NOLINTEND(bugprone-macro-parentheses)
