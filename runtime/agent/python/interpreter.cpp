// Runs the scripts of this folder in a Python program, once that has begun to import a
// framework. It needs no variable in the environment and no file on Python's path, and works with
// any CPython from 3.9 on.
#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <atomic>

#include "runtime/agent/agent.h"
#include "runtime/agent/checks/torch_tensors.h"
#include "runtime/agent/stacks/torch_operators.h"

extern "C" const char ptxprobe_frameworks_py[];
extern "C" const char ptxprobe_cupy_kernels_py[];
extern "C" const char ptxprobe_triton_calls_py[];
extern "C" const char ptxprobe_torch_lines_py[];
extern "C" const char ptxprobe_inductor_lines_py[];
extern "C" const char ptxprobe_xla_lines_py[];
extern "C" const char ptxprobe_tensors_py[];

namespace ptxprobe::agent {
namespace {

constinit std::atomic<bool> has_started = false;
constinit thread_local int timing_scopes = 0;
/// XLA also times kernels in threads of its own.
constinit std::atomic<int> xla_compilations = 0;

/// Calls a function of Python's stable ABI. The agent is not linked with Python.
template <class Result = void*, class... Parameters>
Result python(const char* name, Parameters... arguments) {
  auto* function = reinterpret_cast<Result (*)(Parameters...)>(real_dlsym()(RTLD_DEFAULT, name));
  return function != nullptr ? function(arguments...) : Result();
}

bool is_importing_a_framework() {
  void* modules = python("PyImport_GetModuleDict");
  return std::ranges::any_of(std::array{"triton", "torch", "jax", "cupy"}, [&](const char* name) {
    return python("PyDict_GetItemString", modules, name) != nullptr;
  });
}

void warn_all(const std::string& text) {
  Agent::tell_all([text](Client& client) { client.send(abi::Warn{text}); });
}

/// Those of the present Agent, or of the one to come.
bool needs_stacks() {
  const std::shared_ptr<Agent> agent = Agent::get();
  return agent ? agent->needs(abi::Need::Stacks) : may_need(abi::Need::Stacks);
}

/// Returns `work`'s result, valid until the thread's next call, and its size. Empty on failure.
const char* return_bytes(size_t* size, const auto& work) {
  thread_local std::string result;
  result.clear();
  if (const auto agent = Agent::get()) quietly([&] { result = work(*agent); });
  *size = result.size();
  return result.data();
}

}  // namespace

void run_python_scripts() {
  constexpr int kFileInput = 257;  // Py_file_input
  static constinit void* globals = nullptr;
  static constinit std::array<bool, 7> has_run{};
  has_started = true;
  const auto run = [&](const char* text) {
    void* code = python("Py_CompileString", text, "<ptxprobe>", kFileInput);
    return code != nullptr && python("PyEval_EvalCode", code, globals, globals) != nullptr;
  };
  using enum abi::Need;
  const std::array<std::pair<const char*, bool>, has_run.size()> scripts = {{
      {ptxprobe_frameworks_py, true},
      {ptxprobe_cupy_kernels_py, true},
      {ptxprobe_triton_calls_py, true},
      {ptxprobe_torch_lines_py, may_need(Stacks)},
      {ptxprobe_inductor_lines_py, may_need(CompiledLines)},
      {ptxprobe_xla_lines_py, may_need(CompiledLines)},
      {ptxprobe_tensors_py, may_need(Buffers)},
  }};
  if (globals == nullptr) {
    // Dynamo traces the hooks that compiled code runs, and imports their module by its name.
    void* module = python("PyImport_AddModule", "_ptxprobe_agent");
    if (module != nullptr) globals = python("PyModule_GetDict", module);
    python<void>("Py_IncRef", globals);
  }
  bool is_good = globals != nullptr && python<int>("PyDict_SetItemString", globals, "__builtins__",
                                                   python("PyEval_GetBuiltins")) == 0;
  for (size_t i = 0; is_good && i < scripts.size(); ++i) {
    if (scripts[i].second && !std::exchange(has_run[i], true)) is_good = run(scripts[i].first);
  }
  if (is_good && run("start()")) return;
  python<void>("PyErr_Clear");
  warn_all(
      "this Python could not run ptxprobe's support for frameworks, so an autotuner may "
      "choose otherwise, and the kernels of JAX and CuPy may have no PTX");
}

void on_python_extension() noexcept {
  if (has_started || setting(abi::kSocketVariable) == nullptr) return;
  if (python<int>("PyGILState_Check") == 0 || !is_importing_a_framework()) return;
  quietly(run_python_scripts);
}

bool is_autotuning() {
  if (timing_scopes != 0) return true;
  return xla_compilations.load(std::memory_order_relaxed) != 0 &&
         python("PyGILState_GetThisThreadState") == nullptr;
}

// What frameworks.py calls.
extern "C" {

/// `change` is 1 as an autotuner starts to time this thread's launches, and -1 as it stops.
void ptxprobe_python_autotuning(int change, bool is_xla) {
  timing_scopes += change;
  if (is_xla) xla_compilations += change;
}

void ptxprobe_python_yield_cupti() { quietly(Profiler::yield_cupti); }

void ptxprobe_python_warn(const char* text) {
  quietly([&] { warn_all(text); });
}

const char* ptxprobe_python_module_bytes(const void* module, size_t* size) {
  return return_bytes(size, [&](Agent& agent) {
    const std::shared_ptr<Image> image = agent.modules.image_of(module);
    return image ? image->unsent_bytes() : std::string();
  });
}

void ptxprobe_python_add_ptx(const void* module, const char* ptx) {
  Process* process = Process::get();
  if (process == nullptr) return;
  quietly([&] {
    if (const auto image = process->modules.image_of(module)) image->add_ptx(ptx);
  });
}

const char* ptxprobe_python_read_cache(const char* key, size_t* size) {
  return return_bytes(size,
                      [&](Agent& agent) { return agent.client().ask(abi::ReadCache{key}).bytes; });
}

void ptxprobe_python_write_cache(const char* key, const char* bytes, size_t size) {
  if (const auto agent = Agent::get()) {
    quietly([&] { agent->client().send(abi::WriteCache{key, {bytes, size}}); });
  }
}

// What the other scripts call.

/// Python's blocks call it too, once they have attached or detached.
void ptxprobe_python_update_torch() {
  quietly([] { follow_torch(needs_stacks()); });
}

void ptxprobe_python_follow_torch(const TorchInterface* interface) {
  set_torch_interface(*interface);
  ptxprobe_python_update_torch();
}

void ptxprobe_python_set_module_call(const void* code) {
  quietly([&] { HostStacks::get().set_module_call(code); });
}

void ptxprobe_python_adopt_layer(const void* parent, const void* child, const char* name) {
  quietly([&] {
    HostStacks::get().change_layers([&](Layers& all) { all.adopt(parent, child, name); });
  });
}

void ptxprobe_python_forget_layer(const void* layer) {
  quietly([&] { HostStacks::get().change_layers([&](Layers& all) { all.forget(layer); }); });
}

void ptxprobe_python_add_compiled(const char* json) {
  quietly([&] {
    Agent::tell_all(
        [text = std::string(json)](Client& client) { client.send(abi::AddCompiled{text}); });
  });
}

void ptxprobe_python_learn_tensor_sizes() { learn_tensor_sizes(); }
void ptxprobe_python_hide_jax_arrays() { are_jax_arrays_hidden = true; }

void ptxprobe_python_add_tensor(uint64_t address, uint64_t bytes, uint64_t room) {
  if (const auto agent = Agent::get())
    agent->buffers.add(Buffer::Kind::Tensor, address, bytes, room);
}

void ptxprobe_python_free_tensor(uint64_t address) {
  if (const auto agent = Agent::get()) agent->buffers.free(true, address);
}

}  // extern "C"

}  // namespace ptxprobe::agent
