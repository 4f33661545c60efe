#include "runtime/agent/hook_table.h"

#include <algorithm>
#include <cstring>
#include <string_view>

#include "runtime/agent/environment.h"

#include "runtime/abi/messages.h"

namespace ptxprobe::agent {

// Each hook under a second name, since only its address matters here.
#define PTXPROBE_DECLARE(symbol, ...) void hook_##symbol() __asm__(#symbol);
PTXPROBE_HOOKS(PTXPROBE_DECLARE)

namespace {

struct Row {
  const char* symbol;
  const char* name;
  int version;
  bool per_thread;
  void (*hook)();
};

#define PTXPROBE_ROW(symbol, name, version, per_thread, ...) \
  Row{#symbol, #name, version, per_thread, hook_##symbol},
constexpr std::array kRows = {PTXPROBE_HOOKS(PTXPROBE_ROW)};

constexpr size_t kCommonRows = std::array{PTXPROBE_COMMON_HOOKS(PTXPROBE_ROW)}.size();
constexpr size_t kFirstResourceRow =
    kCommonRows + std::array{PTXPROBE_TRANSFER_HOOKS(PTXPROBE_ROW)}.size();

/// Results are flushed after these copies, so their hooks are of use in every run.
bool may_wait_for_kernels(Hook hook) {
  static constexpr auto kNames = std::to_array<std::string_view>(
      {"cuMemcpy", "cuMemcpyHtoD", "cuMemcpyAtoH", "cuMemcpyHtoA", "cuMemcpy2D",
       "cuMemcpy2DUnaligned", "cuMemcpy3D", "cuMemcpyAsync", "cuMemcpyDtoHAsync",
       "cuMemcpyAtoHAsync", "cuMemcpy2DAsync", "cuMemcpy3DAsync"});
  static constexpr auto kAnswers = [] {
    std::array<bool, kRows.size()> answers{};
    for (size_t i = 0; i < kRows.size(); ++i)
      answers[i] = std::ranges::count(kNames, kRows[i].name) != 0;
    return answers;
  }();
  return kAnswers[static_cast<size_t>(hook)];
}

bool changes_graphs(std::string_view name) {
  return name.starts_with("cuGraphExec") || name.starts_with("cuGraphNodeSet") ||
         name.starts_with("cuGraphDestroy");
}

}  // namespace

std::optional<Hook> find_hook(const char* symbol) {
  if (symbol == nullptr || symbol[0] != 'c' || symbol[1] != 'u') return {};
  for (size_t i = 0; i < kRows.size(); ++i) {
    if (std::strcmp(kRows[i].symbol, symbol) == 0) return static_cast<Hook>(i);
  }
  return {};
}

void* address_of(Hook hook) {
  return reinterpret_cast<void*>(kRows[static_cast<size_t>(hook)].hook);
}

const char* symbol_of(Hook hook) { return kRows[static_cast<size_t>(hook)].symbol; }

const char* name_of(Hook hook) { return kRows[static_cast<size_t>(hook)].name; }

bool is_per_thread(Hook hook) { return kRows[static_cast<size_t>(hook)].per_thread; }

HookTable::HookTable(const Driver& driver)
    : driver_(driver),
      traces_host_(setting(abi::kHostTraceVariable) != nullptr &&
                   setting(abi::kSocketVariable) != nullptr),
      maps_memory_(setting(abi::kMemoryMapVariable) != nullptr &&
                   setting(abi::kSocketVariable) != nullptr) {
  for (size_t i = 0; i < kRows.size(); ++i)
    real_[i] = driver_function(driver.library, kRows[i].symbol);
}

bool HookTable::is_active(Hook hook) const {
  if (maps_memory_ && static_cast<size_t>(hook) >= kFirstResourceRow) return true;
  return traces_host_ || static_cast<size_t>(hook) < kCommonRows || may_wait_for_kernels(hook);
}

void* HookTable::substitute(const char* name, void* function) const {
  bool is_hooked = false;
  for (size_t i = 0; i < kRows.size(); ++i) {
    const Row& row = kRows[i];
    if (real_[i] == nullptr || std::strcmp(row.name, name) != 0) continue;
    if (!is_active(static_cast<Hook>(i))) continue;
    is_hooked = true;
    // What cuGetProcAddress gives need not be the exported function.
    void* same_version = nullptr;
    CUdriverProcAddressQueryResult status{};
    driver_.entry_point(name, &same_version, row.version,
                        row.per_thread ? CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM
                                       : CU_GET_PROC_ADDRESS_LEGACY_STREAM,
                        &status);
    void* hook = address_of(static_cast<Hook>(i));
    if (function == real_[i] || function == same_version || function == hook) return hook;
  }
  if (is_hooked && changes_graphs(name)) misses_graph_changes_ = true;
  return function;
}

}  // namespace ptxprobe::agent
