// Points code that was loaded before the agent at the hooks.
#include <fcntl.h>
#include <link.h>
#include <unistd.h>

#include <span>
#include <string_view>

#include "runtime/agent/hooks/hook_table.h"
#include "support/handles.h"

namespace ptxprobe::agent {
namespace {

struct Rebinding {
  const std::map<void*, void*>& replacements;
  /// It can write to the tables of imports, which are read-only by now.
  const Descriptor memory{open("/proc/self/mem", O_WRONLY | O_CLOEXEC)};

  /// Reads past the ends of variables.
  [[gnu::no_sanitize("address")]] bool rebind(std::span<void*> words) const {
    const void* least = replacements.begin()->first;
    const void* most = replacements.rbegin()->first;
    for (void*& word : words) {
      void* const value = word;
      if (value < least || value > most) continue;
      const auto found = replacements.find(value);
      if (found != replacements.end() &&
          pwrite(memory.get(), static_cast<const void*>(&found->second), sizeof word,
                 reinterpret_cast<off_t>(&word)) != sizeof word)
        return false;
    }
    return true;
  }
};

int rebind_object(dl_phdr_info* object, size_t /*size*/, void* rebinding) {
  const std::string_view name = basename(object->dlpi_name);
  if (name.starts_with("libcuda.so") || name.starts_with("libptxprobe-agent.so")) return 0;
  for (const auto& segment : std::span(object->dlpi_phdr, object->dlpi_phnum)) {
    if (segment.p_type != PT_LOAD || (segment.p_flags & PF_W) == 0) continue;
    const uintptr_t start = object->dlpi_addr + segment.p_vaddr;
    const uintptr_t first = round_up(start, sizeof(void*));
    const size_t bytes = segment.p_memsz - std::min(segment.p_memsz, first - start);
    if (!static_cast<Rebinding*>(rebinding)->rebind(
            {reinterpret_cast<void**>(first), bytes / sizeof(void*)}))
      return 1;
  }
  return 0;
}

}  // namespace

bool rebind_loaded_code(const std::map<void*, void*>& replacements) {
  Rebinding rebinding{replacements};
  return replacements.empty() || dl_iterate_phdr(rebind_object, &rebinding) == 0;
}

}  // namespace ptxprobe::agent
