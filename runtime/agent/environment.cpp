#include "runtime/agent/environment.h"

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/abi/messages.h"

namespace ptxprobe::agent {
namespace {

constexpr std::string_view kPreload = "LD_PRELOAD";

/// The value in NAME=value, or null if the entry is another variable's.
const char* value_in(const char* entry, std::string_view name) {
  const bool is_named = std::strncmp(entry, name.data(), name.size()) == 0;
  return is_named && entry[name.size()] == '=' ? entry + name.size() + 1 : nullptr;
}

struct Startup {
  std::string agent;                 ///< As LD_PRELOAD names it.
  std::vector<std::string> entries;  ///< NAME=value. None outside ptxprobe.
};

/// Never destroyed, since a program can start a child as it exits.
const Startup& at_startup() {
  static const Startup& remembered = *[] {
    auto* made = new Startup;
    Dl_info own{};
    if (std::getenv(abi::kSocketVariable) == nullptr ||
        dladdr(reinterpret_cast<void*>(&setting), &own) == 0) {
      return made;
    }
    made->agent = own.dli_fname;
    for (const char* name :
         {abi::kSocketVariable, abi::kHostTraceVariable, abi::kMemoryMapVariable}) {
      if (const char* value = std::getenv(name)) {
        made->entries.push_back(name + ('=' + std::string(value)));
      }
    }
    return made;
  }();
  return remembered;
}

[[gnu::constructor]] void save_environment() { at_startup(); }

}  // namespace

const char* setting(const char* variable) noexcept {
  if (const char* value = std::getenv(variable)) return value;
  for (const std::string& entry : at_startup().entries) {
    if (const char* value = value_in(entry.c_str(), variable)) return value;
  }
  return nullptr;
}

ChildEnvironment::ChildEnvironment(char* const* given) noexcept : given_(given) {
  if (at_startup().entries.empty()) return;
  for (; given != nullptr && given[count_] != nullptr; ++count_) {
    if (const char* value = value_in(given[count_], kPreload)) preloaded_ = value;
    has_socket_ = has_socket_ || value_in(given[count_], abi::kSocketVariable) != nullptr;
  }
  has_agent_ = std::strstr(preloaded_, "libptxprobe-agent.so") != nullptr;
  // After a `chroot`, the loader would only complain.
  is_complete_ = (has_agent_ && has_socket_) || access(at_startup().agent.c_str(), R_OK) != 0;
}

size_t ChildEnvironment::bytes() const {
  return (count_ + at_startup().entries.size() + 2) * sizeof(char*) + kPreload.size() +
         std::strlen(preloaded_) + at_startup().agent.size() + sizeof "=:";
}

char* const* ChildEnvironment::complete(void* room) const {
  char** const entries = static_cast<char**>(room);
  char** next = entries;
  for (char* entry : std::span(given_, count_)) {
    if (has_agent_ || value_in(entry, kPreload) == nullptr) *next++ = entry;
  }
  if (!has_socket_) {
    for (const std::string& entry : at_startup().entries)
      *next++ = const_cast<char*>(entry.c_str());
  }
  if (!has_agent_) {
    char* text = reinterpret_cast<char*>(next + 2);
    *next++ = text;
    for (const std::string_view part : std::initializer_list<std::string_view>{
             kPreload, "=", preloaded_, *preloaded_ != '\0' ? ":" : "", at_startup().agent}) {
      text = std::ranges::copy(part, text).out;
    }
    *text = '\0';
  }
  *next = nullptr;
  return entries;
}

}  // namespace ptxprobe::agent
