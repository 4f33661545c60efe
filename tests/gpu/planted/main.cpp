// planted-faults CHECK NAME [--fixed] [--graph]: runs the kernel NAME of CHECK.cu.
#include <cmath>
#include <set>

#include "samples/common/driver_api.h"

namespace {

using sample::check;

constexpr int kCount = 256;

struct Launcher {
  CUmodule module = nullptr;
  int bug = 0;
  bool uses_graph = false;

  void run(const std::string& kernel, CUdeviceptr in, CUdeviceptr out) {
    CUfunction function = nullptr;
    check(cuModuleGetFunction(&function, module, kernel.c_str()));
    CUstream stream = nullptr;
    check(cuStreamCreate(&stream, 0));
    const unsigned shared_bytes = kernel.starts_with("dynamic") ? kCount / 2 * sizeof(float) : 0;
    int count = kCount;
    void* arguments[] = {&in, &out, &count, &bug};
    if (uses_graph) check(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    check(cuLaunchKernel(function, 2, 1, 1, kCount / 2, 1, 1, shared_bytes, stream, arguments,
                         nullptr));
    if (uses_graph) {
      CUgraph graph = nullptr;
      CUgraphExec executable = nullptr;
      check(cuStreamEndCapture(stream, &graph));
      check(cuGraphInstantiate(&executable, graph, 0));
      check(cuGraphLaunch(executable, stream));
    }
    check(cuStreamSynchronize(stream));
  }
};

}  // namespace

int main(int count, char** words) {
  sample::require(count >= 3, "a check and a kernel are named");
  const std::string name = words[2];
  const std::set<std::string> options(words + 3, words + count);
  const sample::Context context;
  Launcher launcher{nullptr, options.contains("--fixed") ? 0 : 1, options.contains("--graph")};
  const std::string code = sample::read_data(std::string("tests/planted/") + words[1] + ".fatbin");
  check(cuModuleLoadData(&launcher.module, code.data()));
  const auto plants = [&](const char* fault) { return launcher.bug != 0 && name == fault; };

  auto values = sample::tabulate<float>(kCount, [](unsigned i) { return i + 1; });
  if (plants("copied_from_the_host")) values[77] = NAN;
  const sample::DriverBuffer<float> in("in", values);
  const sample::DriverBuffer<float> out("out", kCount);
  CUdeviceptr source = plants("null_pointer") ? 0 : in.get();
  if (plants("after_free")) source = sample::DriverBuffer<float>("freed", values).get();
  if (const CUdeviceptr row = out.get(); name == "loaded_pointer")
    check(cuMemcpyHtoD(source, &row, sizeof row));
  launcher.run(name, source, out.get());
  if (name == "earlier_launch") launcher.run("centre", out.get(), in.get());
  for (const float value : out.read()) std::printf("%a\n", value);
}
