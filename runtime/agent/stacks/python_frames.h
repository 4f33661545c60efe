// Reads the calling thread's frames from CPython's memory.
//
// Frameworks launch with the GIL released. Taking it inside a driver call could deadlock, and is
// not needed: a thread's frames, and all that they hold, stay as they are while it is in C code.
#pragma once

#include <cstdint>
#include <string>

#include "runtime/abi/call_stack.h"
#include "runtime/agent/stacks/stack_key.h"

namespace ptxprobe::agent {

/// Valid until its thread returns to Python.
class PythonFrame {
 public:
  PythonFrame() = default;

  /// None in a thread that runs no Python, or if this version of it is not known.
  static PythonFrame innermost();
  /// The version of a Python whose frames cannot be read; else empty.
  static std::string unknown_version();

  explicit operator bool() const { return frame_ != nullptr; }
  bool operator==(const PythonFrame&) const = default;
  PythonFrame caller() const;

  const void* code() const;
  /// The object, in a function whose first argument no closure uses.
  const void* first_argument() const;
  /// Adds what tells its line from every other. Far faster than describe().
  void add_to(StackKey& key) const;
  abi::Frame describe() const;

 private:
  /// Passes over those that the interpreter adds for its own use.
  explicit PythonFrame(const char* frame);

  int instruction_offset() const;

  const char* frame_ = nullptr;
};

/// The name of a live Python object's class.
const char* class_name_of(const void* object);

}  // namespace ptxprobe::agent
