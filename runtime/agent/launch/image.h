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
  std::string command_line;  ///< The same as ptxas spells them, each followed by a space.

  /// Picks them out of all that the program passed.
  static JitOptions of(const CUjit_option* given, void* const* given_values, unsigned count);
};

/// What a load returned. A module belongs to one context, and a library to none.
struct ModuleOrLibrary {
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

/// Whether `image`, which may be null, lies in one of NVIDIA's own libraries, or one of them is
/// loading it now. Their licence forbids disassembling them.
bool comes_from_closed_library(const void* image);

class Image {
 public:
  /// Whether copies are kept once they have been sent, for a later ptxprobe.
  static inline constinit std::atomic<bool> keeps_copies = false;

  /// Keeps a copy of whatever the program may free or overwrite.
  Image(uint64_t number, const ModuleOrLibrary& loaded, const ImageSource& source);

  const uint64_t id;
  const ModuleOrLibrary owner;
  const JitOptions jit_options;

  /// What was loaded, if that was one cubin or PTX text on the heap and it has not been sent.
  std::string unsent_bytes() {
    const std::lock_guard lock(mutex_);
    return copied_.size() == 1 ? copied_.front() : std::string();
  }

  /// Adds the PTX that the machine code was built from.
  void add_ptx(std::string ptx) {
    const std::lock_guard lock(mutex_);
    if (sent_to_ == 0) copied_.push_back(std::move(ptx));
  }

  /// Sends the bytes to each ptxprobe once. Throws Detached.
  void send(Client& client);
  bool was_sent() const { return sent_to_ != 0; }
  bool was_sent(const Client& client) const { return sent_to_ == client.number; }
  bool is_closed() const { return is_closed_; }

  /// The address of a variable in the current context, or 0. Its size goes to `bytes`, if given.
  CUdeviceptr variable(const Driver& driver, const std::string& name,
                       size_t* bytes = nullptr) const;
  /// Whether it defines the kernel. Throws DriverError.
  bool has_kernel(const Driver& driver, const std::string& name) const;
  /// That kernel in the current context. Throws DriverError.
  CUfunction function(const Driver& driver, const std::string& name) const;

 private:
  const bool is_closed_;
  std::mutex mutex_;
  std::vector<std::string_view> borrowed_;
  std::vector<std::string> copied_;
  std::atomic<uint64_t> sent_to_ = 0;  ///< The latest Client::number.
};

}  // namespace ptxprobe::agent
