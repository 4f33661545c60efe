#include "runtime/agent/launch/image.h"

#include <fcntl.h>
#include <link.h>
#include <sys/stat.h>
#include <unistd.h>
#include <unwind.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <span>

#include "lifter/closed_libraries.h"
#include "runtime/abi/image_size.h"

namespace ptxprobe::agent {
namespace {

std::string read_file(const char* path) {
  // A pipe, which the driver has emptied, must not block the program.
  const Descriptor fd(open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat file{};
  if (fstat(fd.get(), &file) != 0) throw_errno(path);
  std::string bytes(file.st_size, '\0');
  for (size_t done = 0; done < bytes.size();) {
    const ssize_t got = read(fd.get(), bytes.data() + done, bytes.size() - done);
    if (got <= 0) throw_errno(path);
    done += got;
  }
  return bytes;
}

/// Empty if the option, or this value of it, has no effect on results. The driver ignores
/// CU_JIT_FMA, which the GPU test Hazards.JitOptionsGiveTheSameRounding would notice changing.
std::string ptxas_option(CUjit_option option, const void* given) {
  const auto value = static_cast<unsigned>(reinterpret_cast<uintptr_t>(given));
  switch (option) {
    case CU_JIT_OPTIMIZATION_LEVEL: return "--opt-level=" + std::to_string(value);
    case CU_JIT_GENERATE_DEBUG_INFO: return value != 0 ? "--device-debug" : "";
    case CU_JIT_MAX_REGISTERS: return value != 0 ? "--maxrregcount=" + std::to_string(value) : "";
    case CU_JIT_CACHE_MODE:
      if (value == CU_JIT_CACHE_OPTION_CG) return "--def-load-cache=cg";
      return value == CU_JIT_CACHE_OPTION_CA ? "--def-load-cache=ca" : "";
    default: return "";
  }
}

using Addresses = std::vector<uintptr_t>;

/// Enough to get past the frames of the agent and of the CUDA runtime.
constexpr size_t kMaxFrames = 24;

int is_closed(dl_phdr_info* object, size_t /*size*/, void* /*unused*/) {
  return lifter::is_closed_library(basename(object->dlpi_name));
}

int is_closed_and_holds_any(dl_phdr_info* object, size_t size, void* addresses) {
  if (is_closed(object, size, nullptr) == 0) return 0;
  for (const auto& segment : std::span(object->dlpi_phdr, object->dlpi_phnum)) {
    const auto is_inside = [&](uintptr_t address) {
      return address - object->dlpi_addr - segment.p_vaddr < segment.p_memsz;
    };
    if (std::ranges::any_of(*static_cast<Addresses*>(addresses), is_inside)) return 1;
  }
  return 0;
}

_Unwind_Reason_Code add_frame(_Unwind_Context* frame, void* found) {
  Addresses& addresses = *static_cast<Addresses*>(found);
  addresses.push_back(_Unwind_GetIP(frame));
  return addresses.size() < kMaxFrames ? _URC_NO_REASON : _URC_END_OF_STACK;
}

}  // namespace

bool comes_from_closed_library(const void* image) {
  if (dl_iterate_phdr(is_closed, nullptr) == 0) return false;  // Avoids unwinding the stack.
  Addresses addresses = {reinterpret_cast<uintptr_t>(image)};
  _Unwind_Backtrace(add_frame, &addresses);
  return dl_iterate_phdr(is_closed_and_holds_any, &addresses) != 0;
}

JitOptions JitOptions::of(const CUjit_option* given, void* const* given_values, unsigned count) {
  JitOptions kept;
  if (given == nullptr || given_values == nullptr) return kept;
  for (unsigned i = 0; i < count; ++i) {
    const std::string word = ptxas_option(given[i], given_values[i]);
    if (word.empty()) continue;
    kept.command_line += word + ' ';
    kept.options.push_back(given[i]);
    kept.values.push_back(given_values[i]);
  }
  return kept;
}

Image::Image(uint64_t number, const ModuleOrLibrary& loaded, const ImageSource& source)
    : id(number),
      owner(loaded),
      jit_options(source.jit_options),
      is_closed_(comes_from_closed_library(source.bytes)) {
  if (source.path != nullptr) {
    copied_.push_back(read_file(source.path));
    return;
  }
  abi::ImageBytes found = abi::find_image_bytes(source.bytes);
  if (found.is_static || source.is_preserved) {
    borrowed_ = std::move(found.parts);
  } else {
    copied_.assign(found.parts.begin(), found.parts.end());
  }
}

void Image::send(Client& client) {
  const std::lock_guard lock(mutex_);
  if (was_sent(client)) return;
  const char* forces_jit = std::getenv("CUDA_FORCE_PTX_JIT");
  abi::AddImage message{id, keeps_copies ? copied_ : std::exchange(copied_, {}),
                        jit_options.command_line,
                        forces_jit != nullptr && std::string_view(forces_jit) == "1", is_closed_};
  for (const std::string_view part : borrowed_) message.parts.emplace_back(part);
  client.send(std::move(message));
  sent_to_ = client.number;
}

bool Image::has_kernel(const Driver& driver, const std::string& name) const {
  if (owner.library != nullptr) {
    CUkernel kernel = nullptr;
    return driver.library_kernel.ok(&kernel, owner.library, name.c_str());
  }
  const ContextScope scope(driver, owner.context);
  CUfunction found = nullptr;
  return driver.module_function.ok(&found, owner.module, name.c_str());
}

CUfunction Image::function(const Driver& driver, const std::string& name) const {
  if (owner.library == nullptr)
    return driver.module_function.get<CUfunction>(owner.module, name.c_str());
  return driver.kernel_function.get<CUfunction>(
      driver.library_kernel.get<CUkernel>(owner.library, name.c_str()));
}

CUdeviceptr Image::variable(const Driver& driver, const std::string& name, size_t* bytes) const {
  CUdeviceptr address = 0;
  size_t size = 0;
  const bool found =
      owner.library == nullptr
          ? driver.module_global.ok(&address, &size, owner.module, name.c_str())
          : driver.library_global.ok(&address, &size, owner.library, name.c_str()) ||
                driver.library_managed.ok(&address, &size, owner.library, name.c_str());
  if (bytes != nullptr) *bytes = size;
  return found ? address : 0;
}

}  // namespace ptxprobe::agent
