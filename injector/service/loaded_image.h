// A module that an agent has sent, and the tools of the program that loaded it.
#pragma once

#include <sys/types.h>

#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "injector/assemble/loaded_code.h"
#include "injector/service/disk_cache.h"
#include "lifter/closed_libraries.h"
#include "lifter/nvdisasm.h"
#include "runtime/abi/messages.h"

namespace ptxprobe::injector {

/// It keeps what has been parsed, for the module's other kernels. Safe to share between threads.
class LoadedImage : public LoadedCode {
 public:
  LoadedImage(abi::AddImage image, pid_t program)
      : LoadedCode(std::move(image.parts), std::move(image.jit_options), image.forces_jit),
        is_closed_(image.is_closed),
        program_(program) {}

  bool is_closed(std::string_view kernel) const {
    return is_closed_ || lifter::is_closed_kernel(kernel);
  }

  const std::vector<Ptxas>& program_assemblers() {
    std::call_once(searched_, [this] { assemblers_ = find_program_assemblers(program_); });
    return assemblers_;
  }

  std::optional<lifter::Nvdisasm> program_disassembler() const {
    return lifter::Nvdisasm::first_of(find_program_tools(program_, "nvdisasm"));
  }

  const std::string& digest() {
    std::call_once(hashed_, [this] {
      Digest digest;
      digest.add(jit_options()).add(forces_jit()).add(is_closed_);
      for (const std::string& part : parts()) digest.add(part);
      digest_ = digest.hex();
    });
    return digest_;
  }

 private:
  bool is_closed_;
  pid_t program_;
  std::once_flag searched_;
  std::vector<Ptxas> assemblers_;
  std::once_flag hashed_;
  std::string digest_;
};

}  // namespace ptxprobe::injector
