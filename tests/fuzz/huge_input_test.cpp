// Inputs too large to keep as files, or for a fuzzer to find.
#include <gmock/gmock.h>

#include <filesystem>

#include "injector/service/manifest.h"
#include "support/files.h"
#include "tests/support/temp_dir.h"

namespace ptxprobe::cli {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

auto refuses(const std::string& message) {
  return ThrowsMessage<std::runtime_error>(HasSubstr(message));
}

TEST(HugeInput, AnEndlessStreamIsRefused) {
  EXPECT_THAT([] { const MappedInput input("/dev/zero"); },
              refuses("cannot read /dev/zero: it is longer than 256 MiB"));
  EXPECT_THAT([] { probes::load_specs({probes::read_spec_file("/dev/zero")}); },
              refuses("larger than 1 MiB"));
}

TEST(HugeInput, AFileTooLargeToReadCanStillBeMapped) {
  const test::TempDir dir;
  const std::string path = dir.write("sparse", "start");
  constexpr size_t kSize = size_t{5} << 30;
  std::filesystem::resize_file(path, kSize);
  EXPECT_THAT([&] { read_input(path); }, refuses("longer than 1024 MiB"));
  const MappedInput input(path);
  EXPECT_EQ(input.bytes().size(), kSize);
  EXPECT_EQ(input.bytes().substr(0, 5), "start");
}

TEST(HugeInput, WhatCannotBeMappedIsReadOrNamed) {
  const test::TempDir dir;
  EXPECT_EQ(MappedInput(dir.write("empty", "")).bytes(), "");
  EXPECT_THAT([&] { const MappedInput input(dir.file("absent")); },
              refuses("absent: No such file"));
  EXPECT_THAT([&] { const MappedInput input(dir.path()); }, refuses("Is a directory"));
}

TEST(HugeInput, ADeeplyNestedManifestIsMalformed) {
  const std::string nested = std::string(100'000, '[') + std::string(100'000, ']');
  EXPECT_THAT([&] { injector::read_manifest(R"({"format":)" + nested + "}"); },
              refuses("malformed"));
}

}  // namespace
}  // namespace ptxprobe::cli
