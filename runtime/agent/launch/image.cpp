#include "runtime/agent/launch/image.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>

#include "runtime/abi/image_size.h"
#include "runtime/agent/launch/closed_libraries.h"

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
std::string ptxas_word(CUjit_option option, const void* given) {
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

}  // namespace

JitOptions JitOptions::of(const CUjit_option* given, void* const* given_values, unsigned count) {
  JitOptions kept;
  if (given == nullptr || given_values == nullptr) return kept;
  for (unsigned i = 0; i < count; ++i) {
    if (ptxas_word(given[i], given_values[i]).empty()) continue;
    kept.options.push_back(given[i]);
    kept.values.push_back(given_values[i]);
  }
  return kept;
}

std::string JitOptions::command_line() const {
  std::string line;
  for (size_t i = 0; i < options.size(); ++i) line += ptxas_word(options[i], values[i]) + ' ';
  return line;
}

Image::Image(uint64_t id, const Owner& owner, const ImageSource& source)
    : id_(id),
      owner_(owner),
      jit_options_(source.jit_options),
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

std::string Image::unsent_bytes() {
  const std::lock_guard lock(mutex_);
  return copied_.size() == 1 ? copied_.front() : std::string();
}

void Image::add_ptx(std::string ptx) {
  const std::lock_guard lock(mutex_);
  if (!sent_) copied_.push_back(std::move(ptx));
}

void Image::send(Client& client) {
  const std::lock_guard lock(mutex_);
  if (sent_) return;
  const char* forces_jit = std::getenv("CUDA_FORCE_PTX_JIT");
  abi::AddImage message{id_, std::move(copied_), jit_options_.command_line(),
                        forces_jit != nullptr && std::string_view(forces_jit) == "1", is_closed_};
  for (const std::string_view part : borrowed_) message.parts.emplace_back(part);
  copied_.clear();
  client.send(std::move(message));
  sent_ = true;
}

bool Image::has_kernel(const Driver& driver, const std::string& name) const {
  if (owner_.library != nullptr) {
    CUkernel kernel = nullptr;
    return driver.library_kernel.ok(&kernel, owner_.library, name.c_str());
  }
  const ContextScope scope(driver, owner_.context);
  CUfunction found = nullptr;
  return driver.module_function.ok(&found, owner_.module, name.c_str());
}

CUfunction Image::function(const Driver& driver, const std::string& name) const {
  if (owner_.library == nullptr)
    return driver.module_function.get<CUfunction>(owner_.module, name.c_str());
  return driver.kernel_function.get<CUfunction>(
      driver.library_kernel.get<CUkernel>(owner_.library, name.c_str()));
}

CUdeviceptr Image::variable(const Driver& driver, const std::string& name, size_t* bytes) const {
  CUdeviceptr address = 0;
  size_t size = 0;
  const bool found =
      owner_.library == nullptr
          ? driver.module_global.ok(&address, &size, owner_.module, name.c_str())
          : driver.library_global.ok(&address, &size, owner_.library, name.c_str()) ||
                driver.library_managed.ok(&address, &size, owner_.library, name.c_str());
  if (bytes != nullptr) *bytes = size;
  return found ? address : 0;
}

}  // namespace ptxprobe::agent
