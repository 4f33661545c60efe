#include "runtime/agent/launch/closed_libraries.h"

#include <link.h>
#include <unwind.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <span>
#include <string_view>
#include <vector>

namespace ptxprobe::agent {
namespace {

using Addresses = std::vector<uintptr_t>;

/// Enough to get past the frames of the agent and of the CUDA runtime.
constexpr size_t kMaxFrames = 24;

int is_closed(dl_phdr_info* object, size_t /*size*/, void* /*unused*/) {
  static constexpr auto kNames = std::to_array<std::string_view>(
      {"libcublas", "libcudnn", "libcudss", "libcufft", "libcurand", "libcusolver", "libcusparse",
       "libcustatevec", "libcutensor", "libnpp", "libnvcomp", "libnvinfer", "libnvjpeg"});
  const std::string_view file = basename(object->dlpi_name);
  return std::ranges::any_of(kNames, [&](std::string_view name) { return file.starts_with(name); });
}

int holds_one(dl_phdr_info* object, size_t size, void* addresses) {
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
  if (dl_iterate_phdr(is_closed, nullptr) == 0) return false;  // Spares unwinding the stack.
  Addresses addresses = {reinterpret_cast<uintptr_t>(image)};
  _Unwind_Backtrace(add_frame, &addresses);
  return dl_iterate_phdr(holds_one, &addresses) != 0;
}

}  // namespace ptxprobe::agent
