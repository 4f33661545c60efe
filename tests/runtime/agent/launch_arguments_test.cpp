// Appending the launch context to both forms of arguments.
#include "runtime/agent/launch/launch_arguments.h"

#include <cuda.h>
#include <gtest/gtest.h>

#include <cstring>

namespace ptxprobe::agent {
namespace {

constexpr TwinContext kContext{{.channel = 1, .counters = 2, .launch = 3, .pid = 4}, {5, 6, 7}, 3};
constexpr size_t kContextBytes = sizeof(abi::LaunchContext) + 16;

bool is_context(const void* bytes) { return std::memcmp(bytes, &kContext, kContextBytes) == 0; }

TEST(TwinArguments, AppendsAPointer) {
  for (const uint32_t count : {0, 1, 543, 544, 8000}) {
    std::vector<int> values(count);
    std::vector<void*> pointers;
    pointers.reserve(count);
    for (int& value : values) pointers.push_back(&value);
    const TwinArguments twin({pointers.data()}, count, count * 4, kContext);
    EXPECT_EQ(std::vector(twin.get().pointers, twin.get().pointers + count), pointers);
    EXPECT_TRUE(is_context(twin.get().pointers[count]));
    EXPECT_EQ(twin.get().extra, nullptr);
  }
}

TEST(TwinArguments, ExtendsABuffer) {
  // The program's buffer may stop short of the context's offset, or have padding past it.
  for (auto [size, offset] : {std::pair<size_t, size_t>{12, 16}, {32, 24}, {30000, 30000}}) {
    std::string buffer(size, 'x');
    void* extra[] = {CU_LAUNCH_PARAM_BUFFER_SIZE, &size, CU_LAUNCH_PARAM_BUFFER_POINTER,
                     buffer.data(), CU_LAUNCH_PARAM_END};
    const TwinArguments twin({nullptr, extra}, 2, offset, kContext);
    void** options = twin.get().extra;
    ASSERT_EQ(options[0], CU_LAUNCH_PARAM_BUFFER_POINTER);
    ASSERT_EQ(options[2], CU_LAUNCH_PARAM_BUFFER_SIZE);
    EXPECT_EQ(options[4], CU_LAUNCH_PARAM_END);
    EXPECT_EQ(*static_cast<size_t*>(options[3]), offset + kContextBytes);
    const auto* bytes = static_cast<const char*>(options[1]);
    std::string expected = buffer;
    expected.resize(offset, '\0');
    EXPECT_EQ(std::string(bytes, offset), expected);
    EXPECT_TRUE(is_context(bytes + offset));
    EXPECT_EQ(twin.get().pointers, nullptr);
  }
}

TEST(TwinArguments, RefusesWhatItCannotRead) {
  EXPECT_THROW(TwinArguments({}, 1, 8, kContext), std::invalid_argument);
  void* unknown[] = {reinterpret_cast<void*>(77), nullptr, CU_LAUNCH_PARAM_END};
  EXPECT_THROW(TwinArguments({nullptr, unknown}, 0, 0, kContext), std::invalid_argument);
}

}  // namespace
}  // namespace ptxprobe::agent
