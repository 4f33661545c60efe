// The image (PTX, cubin or fatbin) of one module or library that the program has loaded.
#pragma once

#include <cuda.h>

#include <atomic>
#include <cstdint>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/agent/client.h"
#include "runtime/agent/driver.h"

namespace ptxprobe::agent {

/// The JIT options of a load that affect what the code computes, in the driver's form. The values
/// are numbers, not addresses.
struct JitOptions {
  std::vector<CUjit_option> options;
  std::vector<void*> values;

  /// Picks them out of all that the program passed.
  static JitOptions of(const CUjit_option* given, void* const* given_values, unsigned count);

  /// The same as ptxas spells them, each followed by a space.
  std::string command_line() const;
};

/// What a load returned: a module of one context, or a library.
struct Owner {
  CUmodule module = nullptr;
  CUcontext context = nullptr;
  CUlibrary library = nullptr;
};

/// What a load was given: bytes or a file.
struct ImageSource {
  const void* bytes = nullptr;
  bool is_preserved = false;  ///< The program has promised to keep the bytes.
  const char* path = nullptr;
  JitOptions jit_options;
};

class Image {
 public:
  /// Keeps a copy of whatever the program may free or overwrite.
  Image(uint64_t id, const Owner& owner, const ImageSource& source);

  uint64_t id() const { return id_; }
  const Owner& owner() const { return owner_; }
  const JitOptions& jit_options() const { return jit_options_; }

  /// What was loaded, if that was one cubin or PTX text on the heap and it has not been sent.
  std::string unsent_bytes();
  /// Adds the PTX that the machine code was built from.
  void add_ptx(std::string ptx);

  /// Sends the bytes to ptxprobe, the first time. Throws Detached.
  void send(Client& client);
  bool was_sent() const { return sent_; }

  /// The address of a variable in the current context, or 0. Its size goes to `bytes`, if given.
  CUdeviceptr variable(const Driver& driver, const std::string& name,
                       size_t* bytes = nullptr) const;
  /// Whether it defines the kernel. Throws DriverError.
  bool has_kernel(const Driver& driver, const std::string& name) const;
  /// That kernel in the current context. Throws DriverError.
  CUfunction function(const Driver& driver, const std::string& name) const;

 private:
  uint64_t id_;
  Owner owner_;
  JitOptions jit_options_;
  const bool is_closed_;
  std::mutex mutex_;
  std::vector<std::string_view> borrowed_;
  std::vector<std::string> copied_;
  std::atomic<bool> sent_ = false;
};

}  // namespace ptxprobe::agent
