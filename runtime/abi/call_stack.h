// Where in the program something happened: the lines that led to a launch, or to an instruction.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

namespace ptxprobe::abi {

struct Frame {
  std::string file;  ///< Empty without line information.
  uint32_t line = 0;
  std::string function;    ///< Empty if it is not known.
  bool is_user = false;    ///< It lies outside the frameworks and the system's libraries.
  bool is_device = false;  ///< It is a line of the kernel.

  /// "/src/train.py:12".
  std::string place() const { return file + ':' + std::to_string(line); }

  auto members() { return std::tie(file, line, function, is_user, is_device); }
  auto operator<=>(const Frame&) const = default;
};

struct CallStack;
/// Null if there is none. Those of one run are equal only if they are the same object.
using Stack = std::shared_ptr<const CallStack>;

struct CallStack {
  std::vector<Frame> frames;  ///< Innermost first.
  Stack outer;                ///< Continues `frames`. Many stacks share one.
  std::string op;             ///< The framework's operator, or empty.
  std::string module;         ///< The layer, or empty.
  /// Other lines of the user's that a fused instruction may have come from.
  std::vector<Frame> alternatives;
  bool is_guess = false;  ///< The compiler did not say which line of the user's it is.
  uint32_t number = 0;    ///< From 1, in the order in which the run first saw its stacks.

  /// Its own and those of `outer`, innermost first.
  std::vector<const Frame*> all_frames() const;
  /// The innermost frame of the user's own code; failing that, the innermost that has a line.
  const Frame* user_frame() const;
  /// The same among the frames on the host.
  const Frame* caller() const;
};

struct StackLess {
  bool operator()(const Stack& a, const Stack& b) const {
    return (a ? a->number : 0) < (b ? b->number : 0);
  }
};

/// What `caller`, `op` and `module` are in one launch. Empty stands for null.
struct StackTexts {
  std::string caller;
  std::string op;
  std::string module;

  static StackTexts of(const Stack& stack);
  /// The text that a probes::placeholder() stands for.
  const std::string& at(std::string_view placeholder) const;

  auto members() { return std::tie(caller, op, module); }
};

}  // namespace ptxprobe::abi
