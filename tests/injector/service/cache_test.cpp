// The disk cache, alone and under the twin service.
#include <gmock/gmock.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <fstream>
#include <functional>
#include <thread>

#include "injector/service/disk_cache.h"
#include "injector/service/twin_service.h"
#include "tests/cli/example_ptx.h"
#include "tests/support/process.h"
#include "tests/support/temp_dir.h"

namespace ptxprobe::injector {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;
using testing::Optional;

constexpr uint64_t kBlock = 4096;

std::string key(uint64_t number) { return Digest().add(number).hex(); }

class Cache : public testing::Test {
 protected:
  std::vector<fs::path> files() const { return {fs::directory_iterator(folder_), {}}; }

  test::TempDir dir_;
  fs::path folder_ = dir_.path() / "new/cache";
  DiskCache cache_{folder_, 3 * kBlock};
};

TEST(Digests, TellWhereValuesEnd) {
  EXPECT_NE(Digest().add("ab").add("c").hex(), Digest().add("a").add("bc").hex());
}

TEST(Digests, TheBuildIdIsTheLinkers) {
  std::ostringstream id;
  for (const uint8_t byte : own_build_id()) id << std::hex << byte / 16 << byte % 16;
  const test::RunResult notes =
      test::run({"readelf", "-n", fs::read_symlink("/proc/self/exe")}, {{"LC_ALL=C"}});
  EXPECT_THAT(notes.out, HasSubstr("Build ID: " + id.str() + "\n"));
}

TEST_F(Cache, IsPrivateAndMadeOnlyWhenNeeded) {
  EXPECT_EQ(cache_.get(key(1)), std::nullopt);
  EXPECT_FALSE(fs::exists(folder_));
  cache_.put(key(1), "one");
  EXPECT_EQ(cache_.get(key(1)), "one");
  EXPECT_EQ(fs::status(folder_).permissions(), fs::perms(0700));
  EXPECT_EQ(fs::status(files().at(0)).permissions(), fs::perms(0600));
}

TEST_F(Cache, DropsTheLeastRecentlyUsedAndNothingElse) {
  for (const uint64_t i : {1, 2, 3}) cache_.put(key(i), "x");
  std::ofstream(folder_ / "notes.txt") << std::string(10 * kBlock, 'n');
  ASSERT_EQ(cache_.get(key(1)), "x");
  cache_.put(key(4), "x");
  cache_.put(key(5), std::string(3 * kBlock, 'x'));  // It could never fit.
  for (const uint64_t i : {1, 3, 4}) EXPECT_EQ(cache_.get(key(i)), "x") << i;
  for (const uint64_t i : {2, 5}) EXPECT_EQ(cache_.get(key(i)), std::nullopt) << i;
  EXPECT_TRUE(fs::exists(folder_ / "notes.txt"));
  EXPECT_EQ(cache_.usage().bytes, 3 * kBlock);
}

TEST_F(Cache, HealsAfterDamage) {
  cache_.put(key(2), "another");
  const std::string another = test::read_file(files().at(0));
  fs::remove_all(folder_);
  const std::vector<std::function<void(const fs::path&)>> accidents = {
      [](const fs::path& file) { fs::resize_file(file, 0); },
      [](const fs::path& file) { fs::resize_file(file, fs::file_size(file) - 1); },
      [](const fs::path& file) { std::fstream(file).seekp(-1, std::ios::end) << '!'; },
      [&](const fs::path& file) { std::ofstream(file) << another; },
      [](const fs::path& file) { fs::remove(file) && fs::create_directory(file); },
      [](const fs::path& file) { fs::remove(file) && mkfifo(file.c_str(), 0600) == 0; },
      [&](const fs::path&) { fs::remove_all(folder_); }};
  cache_.put(key(1), "value");
  for (const auto& accident : accidents) {
    accident(files().at(0));
    EXPECT_EQ(cache_.get(key(1)), std::nullopt);
    cache_.put(key(1), "value");
    EXPECT_EQ(cache_.get(key(1)), "value");
  }
}

TEST_F(Cache, IsRefusedIfOthersCanWriteToIt) {
  cache_.put(key(1), "one");
  for (const int mode : {0720, 0702}) {
    fs::permissions(folder_, fs::perms(mode));
    EXPECT_THAT(cache_.refusal(), Optional(HasSubstr("can be written to by other users")));
    EXPECT_EQ(cache_.get(key(1)), std::nullopt);
    cache_.put(key(2), "two");
    EXPECT_EQ(files().size(), 1U);
  }
}

TEST_F(Cache, IsRefusedIfAnotherUserOwnsIt) {
  cache_.put(key(1), "one");
  if (chown(folder_.c_str(), geteuid() + 1, -1) != 0) GTEST_SKIP() << "only root can give it away";
  EXPECT_THAT(cache_.refusal(), Optional(HasSubstr("belongs to another user")));
  EXPECT_EQ(cache_.get(key(1)), std::nullopt);
}

TEST_F(Cache, OnlyMissesWhereItCannotWrite) {
  const DiskCache under_a_file(fs::path(dir_.write("file", "")) / "cache", kBlock);
  under_a_file.put(key(1), "one");
  EXPECT_EQ(under_a_file.get(key(1)), std::nullopt);
  EXPECT_FALSE(under_a_file.is_writable());

  const auto put_under_a_size_limit = [&] {
    const rlimit none{};
    setrlimit(RLIMIT_FSIZE, &none);
    cache_.put(key(1), "one");
    _exit(cache_.get(key(1)) ? 1 : 0);
  };
  EXPECT_EXIT(put_under_a_size_limit(), testing::ExitedWithCode(0), "");
}

TEST_F(Cache, ConcurrentUsersGetWholeValuesOrNone) {
  std::atomic<int> hits = 0;
  std::vector<std::jthread> users(4);
  for (std::jthread& user : users) {
    user = std::jthread([&] {
      for (uint64_t i = 0; i < 400; ++i) {
        const std::string value(3000, static_cast<char>('a' + i % 5));
        cache_.put(key(i % 5), value);
        if (const auto found = cache_.get(key(i % 5))) {
          EXPECT_EQ(*found, value);
          ++hits;
        }
      }
    });
  }
  users.clear();
  EXPECT_GT(hits, 0);
  EXPECT_LE(files().size(), 3U);
}

/// The arguments of one build.
struct Order {
  std::string ptx = test::kTwoKernels;
  std::string jit_options;
  std::string spec =
      "{params: {n: 1}, probes: [{at: store, when: thread > n, capture: [addr, line, 1.5], "
      "by: [file], aggregate: {n: count()}}]}";
  probes::Overrides overrides;
  TwinSettings settings;
  abi::BuildTwin request{"_Z4copyPi", 0, 90, 90, {16, 32, 64}};
  std::bitset<probes::kMaxProbes> silenced;

  BuiltTwin build() const {
    const std::vector<probes::SpecSource> sources = {{"s.yaml", spec}};
    const probes::Spec loaded = probes::load_specs(sources, overrides);
    return TwinService(loaded, sources, overrides, settings)
        .build(*TwinService::load({.parts = {ptx}, .jit_options = jit_options}), request, silenced);
  }
};

class CachedTwins : public Cache {
 protected:
  /// A ptxas that says `extra` after its version, and that notes each of its runs in a file.
  injector::Ptxas wrapped_ptxas(const std::string& extra) const {
    const std::string path =
        dir_.write("ptxas" + extra, "#!/bin/sh\necho >>" + dir_.file("runs") + "\necho " + extra +
                                        "\nexec " PTXPROBE_CUDA_BIN_DIR "/ptxas \"$@\"\n");
    fs::permissions(path, fs::perms(0700));
    return injector::Ptxas(path);
  }

  Order order_{.spec = Order().spec,
               .settings = {.ptxas = wrapped_ptxas(""),
                            .driver_assembles = false,
                            .cache = {folder_, DiskCache::kDefaultBytes}}};
};

TEST_F(CachedTwins, AHitIsTheSameTwinWithoutAssembling) {
  const BuiltTwin first = order_.build();
  ASSERT_EQ(first.code.outcome, abi::Outcome::Probed) << first.code.detail;
  EXPECT_FALSE(first.from_cache);
  const std::string runs = test::read_file(dir_.file("runs"));
  const BuiltTwin second = order_.build();
  EXPECT_TRUE(second.from_cache);
  EXPECT_EQ(test::read_file(dir_.file("runs")), runs);

  EXPECT_EQ(second.code.cubin, first.code.cubin);
  EXPECT_EQ(second.code.ptx, first.code.ptx);
  EXPECT_EQ(second.code.rates, std::vector{1U});
  EXPECT_EQ(second.registers, first.registers);
  const auto text_of = [](const BuiltTwin& twin) {
    return write_manifest({.twins = {{.table = twin.table}}});
  };
  EXPECT_EQ(text_of(second), text_of(first));
}

TEST_F(CachedTwins, AnotherSpecLiftsWithoutDisassemblingAgain) {
  const std::optional<lifter::Nvdisasm> real = lifter::Nvdisasm::find();
  ASSERT_TRUE(real);
  const std::string runs = dir_.file("listings");
  const std::string path = dir_.write("nvdisasm", "#!/bin/sh\necho \"$1\" >>" + runs + "\nexec " +
                                                      real.value().path() + " \"$@\"\n");
  fs::permissions(path, fs::perms(0700));
  order_.settings.nvdisasm.emplace(path);
  order_.settings.code = CodeChoice::Machine;
  const auto sites_of = [&](const std::string& body, const std::string& at) {
    const std::string ptx =
        ".version 8.0\n.target sm_90\n.address_size 64\n"
        ".entry k(.param .u64 p) { .reg .b64 q; .reg .b32 i; ld.param.u64 q, [p];"
        "ld.global.u32 i, [q];" +
        body + " ret; }";
    order_.ptx = order_.settings.ptxas->assemble(ptx, {90}, {}).cubin;
    order_.request.kernel = "k";
    order_.spec =
        "probes: [{at: " + at + ", when: 'space == \"global\"', aggregate: {n: count()}}]";
    return order_.build().table.sites.size();
  };
  const std::string store = "st.global.u32 [q+4], i;";
  EXPECT_EQ(sites_of(store, "load"), 1U);
  EXPECT_EQ(sites_of(store, "memory"), 2U);
  EXPECT_EQ(test::read_file(runs), "--version\n--binary\n");
  EXPECT_EQ(sites_of(store + "st.global.u32 [q+64], i;", "memory"), 3U);
}

// Forty values are live at once, and only 24 registers are allowed.
TEST_F(CachedTwins, AHitKnowsTheSpillsBeforeAndAfter) {
  std::string loads;
  std::string stores;
  for (int i = 0; i < 40; ++i) {
    const std::string value = "%v" + std::to_string(i);
    loads += "ld.volatile.global.u32 " + value + ", [%a];\n";
    stores += "st.volatile.global.u32 [%a], " + value + ";\n";
  }
  order_.ptx =
      ".version 8.0\n.target sm_90\n.address_size 64\n.visible .entry k(.param .u64 p) .maxnreg "
      "24\n"
      "{\n.reg .b64 %a;\n.reg .b32 %v<40>;\nld.param.u64 %a, [p];\n" +
      loads + stores + "}\n";
  order_.spec = "probes: [{at: kernel.entry, aggregate: {n: count()}}]";
  order_.request = {"k", 0, 90, 90, {24, 64, 64}};
  order_.request.has_local_memory = true;
  const abi::Spills first = order_.build().spills();
  EXPECT_GE(first.before, 4U * (40 - 24));
  EXPECT_NE(first.before, abi::Spills::kUnknown);
  EXPECT_EQ(first.after, 0U);
  const BuiltTwin second = order_.build();
  EXPECT_TRUE(second.from_cache);
  EXPECT_EQ(second.spills(), first);
}

TEST_F(CachedTwins, WhateverDecidesATwinIsInItsKey) {
  const std::vector<std::function<void(Order&)>> changes = {
      [](Order&) {},
      [](Order& order) { order.ptx.insert(0, "\n"); },
      [](Order& order) { order.jit_options = "--fmad=false"; },
      [](Order& order) { order.spec.replace(order.spec.find('>'), 1, "<"); },
      [](Order& order) { order.overrides.params = {{"n", "2"}}; },
      [](Order& order) { order.overrides.sample = 8; },
      [](Order& order) { order.settings.driver_assembles = true; },
      [](Order& order) { order.settings.ring_bytes *= 2; },
      [](Order& order) { order.settings.allow_ptx_mismatch = true; },
      [](Order& order) { order.settings.code = CodeChoice::Ptx; },
      [](Order& order) { order.settings.mode.optimisation = Optimisation::None; },
      [](Order& order) { order.settings.mode.delivery = Delivery::Immediate; },
      [](Order& order) { order.request.has_local_memory = true; },
      [this](Order& order) { order.settings.ptxas = wrapped_ptxas("patched"); },
      [](Order& order) { order.request.kernel = "clear"; },
      [](Order& order) { order.request.device_sm = 100; },
      [](Order& order) { order.request.registers.preferred = 40; },
      [](Order& order) { order.silenced = 1; }};
  for (size_t i = 0; i < changes.size(); ++i) {
    Order order = order_;
    changes[i](order);
    EXPECT_FALSE(order.build().from_cache) << "change " << i;
  }
  ++order_.request.image;
  EXPECT_TRUE(order_.build().from_cache);
}

TEST_F(CachedTwins, AFailureOfTheAssemblerIsNotKept) {
  dir_.write("ptxas", "#!/bin/sh\nexit 1\n");
  EXPECT_EQ(order_.build().code.cubin, "");
  wrapped_ptxas("");
  EXPECT_NE(order_.build().code.cubin, "");
}

}  // namespace
}  // namespace ptxprobe::injector
