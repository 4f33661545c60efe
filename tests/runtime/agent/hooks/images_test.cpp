// What goes to ptxprobe with an image, and how long its bytes have to last.
#include <sys/mman.h>

#include "tests/runtime/agent/fatbin_wrapper.h"
#include "tests/runtime/agent/hooks/launch_fixture.h"
#include "tests/support/temp_dir.h"

namespace ptxprobe::test {
namespace {

void* option_value(uintptr_t number) { return reinterpret_cast<void*>(number); }

TEST_F(AgentLaunch, JitOptionsGoWithTheImage) {
  probe_with(twin(name));
  CUjit_option options[] = {CU_JIT_OPTIMIZATION_LEVEL,  CU_JIT_LOG_VERBOSE, CU_JIT_FMA,
                            CU_JIT_GENERATE_DEBUG_INFO, CU_JIT_CACHE_MODE,  CU_JIT_MAX_REGISTERS};
  void* values[] = {option_value(0),
                    option_value(1),
                    option_value(0),
                    option_value(1),
                    option_value(CU_JIT_CACHE_OPTION_CG),
                    option_value(40)};
  const auto sent = [&] {
    EXPECT_EQ(launch(), CUDA_SUCCESS);
    return server.latest_image().jit_options;
  };
  EXPECT_EQ(sent(), "");

  const std::string ptx = original(name);
  CHECK(cuModuleLoadDataEx(&module, ptx.c_str(), 6, options, values));
  CHECK(cuModuleGetFunction(&function, module, name.c_str()));
  EXPECT_EQ(sent(), "--opt-level=0 --device-debug --def-load-cache=cg --maxrregcount=40 ");

  CUlibrary library = nullptr;
  CHECK(cuLibraryLoadData(&library, ptx.c_str(), options, values, 2, nullptr, nullptr, 0));
  use(library);
  EXPECT_EQ(sent(), "--opt-level=0 ");
  CHECK(cuLibraryUnload(library));

  const TempDir dir;
  values[3] = option_value(0);
  values[4] = option_value(CU_JIT_CACHE_OPTION_CA);
  CHECK(cuLibraryLoadFromFile(&library, dir.write("k.ptx", ptx).c_str(), options + 3, values + 3, 2,
                              nullptr, nullptr, 0));
  use(library);
  EXPECT_EQ(sent(), "--def-load-cache=ca ");
  CHECK(cuLibraryUnload(library));
}

TEST_F(AgentLaunch, TheDriverAssemblesATwinWithTheOptionsOfItsOriginal) {
  // The stand-in checks the level of a module, which the twin is, but not that of a library.
  CUjit_option option = CU_JIT_OPTIMIZATION_LEVEL;
  void* invalid = option_value(9);
  CUlibrary library = nullptr;
  CHECK(cuLibraryLoadData(&library, original(name).c_str(), &option, &invalid, 1, nullptr, nullptr,
                          0));
  use(library);
  abi::TwinCode code = twin(name);
  for (const bool takes_options : {false, true}) {
    code.takes_jit_options = takes_options;
    probe_with(code);
    CHECK(launch());
    EXPECT_EQ(launches(Outcome::AssemblyFailed), takes_options ? 1 : 0);
    ++shared(server.header().generation);
  }
  CHECK(cuLibraryUnload(library));
}

TEST_F(AgentLaunch, TheBytesBehindAWrapperMayGoAfterTheLoad) {
  probe_with(twin(name));
  const std::string ptx = original(name);
  const size_t size = ptx.size() + 1;
  void* bytes = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  ASSERT_NE(bytes, MAP_FAILED);
  ptx.copy(static_cast<char*>(bytes), ptx.size());
  const FatbinWrapper wrapper{.image = static_cast<const char*>(bytes)};
  CHECK(cuModuleLoadData(&module, &wrapper));
  ASSERT_EQ(munmap(bytes, size), 0);
  CHECK(cuModuleGetFunction(&function, module, name.c_str()));
  CHECK(launch());
  EXPECT_EQ(server.latest_image().parts, std::vector{ptx});
}

}  // namespace
}  // namespace ptxprobe::test
