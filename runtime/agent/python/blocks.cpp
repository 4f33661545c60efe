// What the Python package calls: `import ptxprobe`, and the two ends of a `with` block.
#include <dlfcn.h>

#include <cstdlib>

#include "runtime/agent/agent.h"
#include "runtime/agent/checks/torch_tensors.h"

namespace ptxprobe::agent {
namespace {

/// As `Import` in python/ptxprobe/_agent.py.
enum class Import : int { Done, NoDriver, TooLate, CannotPatch };

bool has_context(const Driver& driver) {
  int devices = 0;
  if (!driver.device_count.ok(&devices)) return false;  // Nothing has called cuInit.
  for (CUdevice device = 0; device < devices; ++device) {
    if (is_primary_active(driver, device)) return true;
  }
  return current_context(driver) != nullptr;
}

/// NVTX reads the variable at a library's first range.
void inject_into_nvtx() {
  if (Dl_info own{}; dladdr(reinterpret_cast<void*>(&inject_into_nvtx), &own) != 0)
    setenv(abi::kNvtxVariable, own.dli_fname, 0);
}

Import import_agent() {
  if (is_imported) return Import::Done;
  if (dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL) == nullptr) return Import::NoDriver;
  Process* process = Process::get();
  if (process == nullptr) return Import::NoDriver;
  // Its modules and tensors would be unknown.
  if (has_context(process->driver)) return Import::TooLate;
  std::map<void*, void*> replacements = process->hooks.replacements();
  add_torch_replacement(replacements);
  if (!redirect_driver_symbols() || !rebind_loaded_code(replacements)) return Import::CannotPatch;
  is_imported = true;
  Image::keeps_copies = true;
  if (setting(abi::kSocketVariable) == nullptr) Phases::record_in(nullptr);
  Agent::replace(Attachment::of_environment());
  inject_into_nvtx();
  run_python_scripts();
  return Import::Done;
}

}  // namespace

extern "C" {

/// Needs the GIL.
int ptxprobe_python_import() {
  Import result = Import::CannotPatch;
  quietly([&] { result = import_agent(); });
  return static_cast<int>(result);
}

/// These two return whether they succeeded. One thread at a time may call them.
bool ptxprobe_python_attach(const char* socket_name, uint32_t needs) {
  const InsideAgent inside;
  return quietly([&] {
    quietly([] {
      Agent::report(
          {"the launches in Python's ptxprobe blocks are in those blocks' own results", true});
    });
    Agent::replace({socket_name, needs});
    if (const std::shared_ptr<Agent> agent = Agent::get()) agent->client();
  });
}

bool ptxprobe_python_detach() {
  const InsideAgent inside;
  return quietly([] { Agent::replace(Attachment::of_environment()); });
}

}  // extern "C"

}  // namespace ptxprobe::agent
