#include "runtime/agent/image.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>

#include "runtime/abi/image_size.h"
#include "runtime/agent/closed_libraries.h"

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

}  // namespace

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

void Image::send(Session& session) {
  const std::lock_guard lock(mutex_);
  if (sent_) return;
  const char* forces_jit = std::getenv("CUDA_FORCE_PTX_JIT");
  abi::AddImage message{id_, std::move(copied_), jit_options_.command_line(),
                        forces_jit != nullptr && std::string_view(forces_jit) == "1", is_closed_};
  for (const std::string_view part : borrowed_) message.parts.emplace_back(part);
  copied_.clear();
  session.tell(std::move(message));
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
  CUfunction found = nullptr;
  if (owner_.library == nullptr) {
    driver.module_function.must(&found, owner_.module, name.c_str());
  } else {
    CUkernel kernel = nullptr;
    driver.library_kernel.must(&kernel, owner_.library, name.c_str());
    driver.kernel_function.must(&found, kernel);
  }
  return found;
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
