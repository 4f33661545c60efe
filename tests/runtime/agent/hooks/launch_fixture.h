// A program with one small kernel, between which and the stand-in driver the agent sits.
#pragma once

#define CUDA_ENABLE_DEPRECATED  // For cuCtxAttach and cuCtxDetach.
#include <cuda.h>
#include <gtest/gtest.h>

#include <string>

#include "tests/runtime/agent/hooks/scripted_ptxprobe.h"

#define CHECK(call) ASSERT_EQ(call, CUDA_SUCCESS)

namespace ptxprobe::test {

using abi::MessageType;
using abi::Outcome;

inline constexpr const char* kHeader = ".version 7.0\n.target sm_75\n.address_size 64\n";
inline constexpr uint64_t kOriginalRan = 0xabcdef;

/// Stores kOriginalRan.
inline std::string original(const std::string& name) {
  return kHeader + (".visible .global .u64 state = 77;\n.visible .entry " + name) + R"(
    (.param .u64 out) {
      .reg .u64 %out;
      ld.param.u64 %out, [out];
      st.global.u64 [%out], 0xabcdef;
      ret;
    })";
}

/// Stores its launch number, or the variable that it is given, and counts its threads.
inline abi::TwinCode twin(const std::string& name, const std::string& variable = "") {
  const std::string value = variable.empty()
                                ? "ld.param.u64 %value, [context+24];"
                                : "ld.const.u64 %value, [table]; ld.global.u64 %value, [%value];";
  abi::TwinCode code{.parameter_count = 1, .context_offset = 8, .cells = {.integer_sums = 1}};
  if (!variable.empty()) code.table = {"table", {variable}};
  code.ptx = kHeader + (".visible .const .u64 table[1];\n.visible .entry " + name) + R"(
    (.param .u64 out, .param .align 8 .b8 context[48]) {
      .reg .u64 %out, %value, %counters;
      ld.param.u64 %out, [out];
      ld.param.u64 %counters, [context+8];
      red.global.add.u64 [%counters], 1;
      )" + value +
             "st.global.u64 [%out], %value; ret; }";
  return code;
}

/// Runs until the word at `flag` is not 0, or for `rounds` rounds.
inline std::string spinner() {
  return kHeader + std::string(R"(.visible .entry spin(.param .u64 flag, .param .u64 rounds) {
      .reg .u64 %flag, %left, %value;
      .reg .pred %again;
      ld.param.u64 %flag, [flag];
      ld.param.u64 %left, [rounds];
    LOOP:
      nanosleep.u32 1000000;
      ld.volatile.global.u64 %value, [%flag];
      sub.u64 %left, %left, 1;
      setp.eq.u64 %again, %value, 0;
      setp.ne.and.u64 %again, %left, 0, %again;
      @%again bra LOOP;
      ret;
    })");
}

inline CUstream new_stream() {
  CUstream stream = nullptr;
  EXPECT_EQ(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING), CUDA_SUCCESS);
  return stream;
}

class AgentLaunch : public testing::Test {
 protected:
  void SetUp() override {
    CHECK(cuInit(0));
    open_context();
  }
  void TearDown() override { CHECK(cuDevicePrimaryCtxRelease(0)); }

  void open_context() {
    CUcontext context = nullptr;
    CHECK(cuDevicePrimaryCtxRetain(&context, 0));
    CHECK(cuCtxSetCurrent(context));
    load();
  }
  /// Into the current context.
  void load() {
    CHECK(cuMemAlloc(&out, 8));
    CHECK(cuModuleLoadData(&module, original(name).c_str()));
    CHECK(cuModuleGetFunction(&function, module, name.c_str()));
  }
  void probe_with(const abi::TwinCode& code) {
    server.probe(name, [code](const abi::BuildTwin&) { return code; });
  }
  void probe_with_stack(abi::StackGrowth growth) {
    abi::TwinCode code = twin(name);
    code.stack = growth;
    probe_with(code);
  }
  void use(CUlibrary library) {
    CUkernel kernel = nullptr;
    CHECK(cuLibraryGetKernel(&kernel, library, name.c_str()));
    function = reinterpret_cast<CUfunction>(kernel);
  }
  CUresult launch(unsigned threads = 32, CUstream stream = nullptr, unsigned shared = 0) {
    void* argument = &out;
    return cuLaunchKernel(function, 1, 1, 1, threads, 1, 1, shared, stream, &argument, nullptr);
  }
  /// Starts spinner() on `out`, in a stream of its own, which is returned.
  CUstream spin(uint64_t rounds) {
    CUmodule code = nullptr;
    CUfunction kernel = nullptr;
    CUstream stream = new_stream();
    void* arguments[] = {&out, &rounds};
    EXPECT_EQ(cuMemsetD8(out, 0, 8), CUDA_SUCCESS);
    EXPECT_EQ(cuModuleLoadData(&code, spinner().c_str()), CUDA_SUCCESS);
    EXPECT_EQ(cuModuleGetFunction(&kernel, code, "spin"), CUDA_SUCCESS);
    EXPECT_EQ(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, stream, arguments, nullptr),
              CUDA_SUCCESS);
    return stream;
  }
  uint64_t result() const {
    uint64_t value = 0;
    EXPECT_EQ(cuMemcpyDtoH(&value, out, sizeof value), CUDA_SUCCESS);
    return value;
  }
  uint64_t launches(Outcome outcome) { return server.launches(name, outcome); }
  uint32_t unflushed() { return shared(server.header().unflushed).load(); }

  ScriptedPtxprobe& server = ScriptedPtxprobe::get();
  const std::string name = testing::UnitTest::GetInstance()->current_test_info()->name();
  CUdeviceptr out = 0;
  CUmodule module = nullptr;
  CUfunction function = nullptr;
};

}  // namespace ptxprobe::test
