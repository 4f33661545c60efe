// Programs whose accesses are known to be inside or outside their memory. Usage: bounds-scenario
// NAME.
#include <map>

#include "samples/common/driver_api.h"

namespace {

using sample::check;
using sample::note;

// Thread i of `words` reads word i. `wide` reads 16 bytes at a generic address. `variables` reads a
// pointer, the last word of the table that it points to, a constant at its generic address, and
// shared memory at its own.
constexpr const char* kPtx = R"(.version 7.0
.target sm_75
.address_size 64
.visible .global .align 4 .u32 table[5];
.visible .global .align 8 .u64 pointer = generic(table);
.visible .const .align 4 .u32 constant = 3;
.visible .entry words(.param .u64 in) {
  .reg .u32 %t;
  .reg .u64 %p;
  ld.param.u64 %p, [in];
  mov.u32 %t, %tid.x;
  mad.wide.u32 %p, %t, 4, %p;
  ld.volatile.global.u32 %t, [%p];
  ret;
}
.visible .entry wide(.param .u64 in) {
  .reg .u32 %v<4>;
  .reg .u64 %p;
  ld.param.u64 %p, [in];
  ld.volatile.v4.u32 {%v0, %v1, %v2, %v3}, [%p];
  ret;
}
.visible .entry variables(.param .u64 unused) {
  .shared .align 4 .u32 own;
  .reg .u32 %t;
  .reg .u64 %p;
  ld.global.u64 %p, [pointer];
  ld.u32 %t, [%p+16];
  cvta.const.u64 %p, constant;
  ld.u32 %t, [%p];
  cvta.shared.u64 %p, own;
  st.u32 [%p], %t;
  ret;
})";

constexpr const char* kAmperePtx = R"(.version 7.7
.target sm_80
.address_size 64
.visible .entry copy(.param .u64 in, .param .u32 bytes) {
  .shared .align 16 .b8 tile[16];
  .reg .u32 %n;
  .reg .u64 %p;
  ld.param.u64 %p, [in];
  ld.param.u32 %n, [bytes];
  cp.async.cg.shared.global [tile], [%p], 16, %n;
  cp.async.wait_all;
  ret;
}
.visible .entry parameter(.param .u64 in) {
  .reg .u32 %t;
  .reg .u64 %p;
  cvta.param.u64 %p, in;
  ld.u64 %p, [%p];
  ld.volatile.global.u32 %t, [%p];
  ret;
})";

constexpr char kSwapPtx[] = R"(.version 7.0
.target sm_75
.address_size 64
.visible .entry swap(.param .u64 word) {
  .reg .u32 %t;
  .reg .u64 %p;
  ld.param.u64 %p, [word];
  ld.global.u32 %t, [%p];
  atom.global.cas.b32 %t, [%p], %t, %t;
  ret;
})";

CUdeviceptr allocate(size_t bytes) {
  CUdeviceptr address = 0;
  check(cuMemAlloc(&address, bytes));
  return address;
}

void edges(const sample::Module& module) {
  const CUdeviceptr ten_words = allocate(40);
  note("base", ten_words);
  module.run("words", 1, 16, ten_words);
  module.run("wide", 1, 1, ten_words + 16);
  module.run("wide", 1, 1, ten_words + 32);
}

void copies(const sample::Module& /*module*/) {
  const sample::Module module(kAmperePtx);
  const CUdeviceptr base = allocate(40);
  module.run("copy", 1, 1, base + 32, 8U);
  module.run("copy", 1, 1, base + 32, 9U);
  module.run("copy", 1, 1, base + 48, 0U);
}

void parameter(const sample::Module& /*module*/) {
  sample::Module(kAmperePtx).run("parameter", 1, 1, allocate(40) + 40);
}

/// Three halves end in the middle of a word.
void halves(const sample::Module& module) {
  const CUdeviceptr base = allocate(6);
  sample::Module(kSwapPtx).run("swap", 1, 1, base + 4);
  module.run("words", 1, 1, base + 4);
}

/// Reads five words from each of seven kinds of memory, and then runs `variables`.
void kinds(const sample::Module& module) {
  constexpr size_t kBytes = 20;
  alignas(4096) static char page[4096];
  std::vector<CUdeviceptr> places(7);
  void* pinned = nullptr;
  size_t pitch = 0;
  CUmodule other = nullptr;
  places[0] = allocate(kBytes);
  check(cuMemAllocManaged(&places[1], kBytes, CU_MEM_ATTACH_GLOBAL));
  check(cuMemAllocHost(&pinned, kBytes));
  check(cuMemHostGetDevicePointer(&places[2], pinned, 0));
  check(cuMemHostRegister(page, sizeof page, CU_MEMHOSTREGISTER_DEVICEMAP));
  check(cuMemHostGetDevicePointer(&places[3], page, 0));
  check(cuMemAllocPitch(&places[4], &pitch, kBytes, 2, 4));
  places[4] += pitch;
  check(cuMemAllocAsync(&places[5], kBytes, nullptr));
  check(cuModuleLoadData(&other, kPtx));
  check(cuModuleGetGlobal(&places[6], nullptr, other, "table"));
  for (const CUdeviceptr place : places) module.run("words", 1, 5, place);
  module.run("variables", 1, 1, CUdeviceptr{0});
}

/// After each of 600 allocations, reads an earlier one's last word and the one after it.
void many(const sample::Module& module) {
  std::vector<CUdeviceptr> ends(600);
  for (size_t i = 0; i < ends.size(); ++i) {
    const size_t bytes = 4 + i % 50 * 4;
    ends[i] = allocate(bytes) + bytes;
    module.run("words", 1, 2, ends[i * 7919 % (i + 1) / (1 + i % 3)] - 4);
  }
}

/// These two end in a fault.
void freed(const sample::Module& module) {
  const CUdeviceptr kept = allocate(4);
  const CUdeviceptr large = allocate(size_t{64} << 20);
  const CUdeviceptr middle = large + (size_t{32} << 20);
  module.run("words", 1, 1, middle);
  check(cuMemFree(large));
  module.run("words", 1, 1, kept);
  module.run("words", 1, 1, middle);
}

void null(const sample::Module& module) { module.run("words", 1, 1, CUdeviceptr{8}); }

}  // namespace

int main(int count, char** arguments) {
  const std::map<std::string, void (*)(const sample::Module&)> scenarios = {
      {"edges", edges}, {"copies", copies}, {"parameter", parameter}, {"kinds", kinds},
      {"many", many},   {"freed", freed},   {"null", null},           {"halves", halves}};
  sample::require(count == 2 && scenarios.contains(arguments[1]), "a scenario is named");
  const sample::Context context;
  scenarios.at(arguments[1])(sample::Module(kPtx));
}
