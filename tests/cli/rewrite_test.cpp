// `rewrite`: what it adds, what it refuses, and how it treats the output file.
#include <sys/stat.h>

#include <filesystem>

#include "injector/service/manifest.h"
#include "ptxparse/image.h"
#include "ptxparse/parser.h"
#include "tests/cli/command_fixture.h"

namespace ptxprobe::test {
namespace {

namespace fs = std::filesystem;

class Rewrite : public CommandTest {
 protected:
  RunResult rewrite(Words arguments) const {
    arguments.insert(arguments.begin(), "rewrite");
    arguments.insert(arguments.end(), {"-o", output_});
    return ptxprobe(arguments);
  }

  injector::Manifest manifest() const {
    const ptxparse::Module module = ptxparse::parse(read_file(output_));
    const ptxparse::Variable* array = injector::find_manifest(module);
    return array != nullptr ? injector::read_manifest(injector::manifest_text(*array))
                            : injector::Manifest();
  }

  Words originals() const {
    Words names;
    for (const auto& twin : manifest().twins) names.push_back(twin.original);
    return names;
  }

  static std::string assemble(const std::string& ptx, const std::string& option = "-O3") {
    EXPECT_TRUE(succeeded(cuda_tool("ptxas", {"-arch=sm_90", option, ptx, "-o", ptx + ".cubin"})));
    return read_file(ptx + ".cubin");
  }
};

TEST_F(Rewrite, WithoutSpecsTheCodeStaysTheSame) {
  const RunResult result = ptxprobe({"rewrite", "-", "-o", "-"}, {.input = kTwoKernels});
  ASSERT_TRUE(succeeded(result));
  const std::string before = assemble(input_);
  const std::string after = assemble(dir_.write("out.ptx", result.out));
  EXPECT_EQ(ptxparse::Cubin(after).kernels(), ptxparse::Cubin(before).kernels());
  EXPECT_EQ(ptxparse::Cubin(after).code("_Z4copyPi"), ptxparse::Cubin(before).code("_Z4copyPi"));
  EXPECT_TRUE(succeeded(rewrite({dir_.write("old.ptx", kOldModule)})));
}

TEST_F(Rewrite, AddsTwinsAndLeavesTheOriginalsCode) {
  const RunResult result = rewrite({"-e", kCountLoads, "-e", kCaptureStores, input_});
  ASSERT_TRUE(succeeded(result));
  EXPECT_EQ(result.err, "");
  ASSERT_EQ(originals(), (Words{"_Z4copyPi", "clear"}));

  const std::string before = assemble(input_);
  const std::string after = assemble(output_);
  for (const auto& twin : manifest().twins) {
    EXPECT_EQ(ptxparse::Cubin(after).code(twin.original),
              ptxparse::Cubin(before).code(twin.original));
    EXPECT_TRUE(ptxparse::Cubin(after).code(twin.name));
    EXPECT_EQ(twin.parameter_count, 1U);
    EXPECT_EQ(twin.table.emitters.size(), 1U);
  }
}

TEST_F(Rewrite, OnlySelectedKernelsWithSitesGetTwins) {
  ASSERT_TRUE(succeeded(rewrite({"-e", kCountLoads, input_})));
  EXPECT_EQ(originals(), Words{"_Z4copyPi"});
  ASSERT_TRUE(succeeded(rewrite({"-e", kCaptureStores, "--kernel", "clear", input_})));
  EXPECT_EQ(originals(), Words{"clear"});
  ASSERT_TRUE(succeeded(rewrite({"-e", "at: store, kernel: copy", input_})));
  EXPECT_EQ(originals(), Words{"_Z4copyPi"});
}

TEST_F(Rewrite, FmadFalseKeepsAMultiplyAndAnAddApart) {
  const std::string file = dir_.write("mad.ptx", R"(.version 8.0
.target sm_90
.address_size 64
.visible .entry k(.param .u64 p) {
  .reg .b64 %a; .reg .f32 %x, %y, %product, %sum;
  ld.param.u64 %a, [p];
  ld.global.f32 %x, [%a];
  mul.f32 %product, %x, %x;
  ld.global.f32 %y, [%a+4];
  add.f32 %sum, %product, %y;
  st.global.f32 [%a], %sum;
})");
  ASSERT_TRUE(succeeded(rewrite({"-e", "at: load, capture: [value]", file})));
  EXPECT_FALSE(has(read_file(output_), "add.rn.f32 %sum"));
  ASSERT_TRUE(succeeded(rewrite({"-e", "at: load, capture: [value]", "--fmad", "false", file})));
  EXPECT_TRUE(has(read_file(output_), "add.rn.f32 %sum"));
}

TEST_F(Rewrite, TheManifestGivesTheSpecBack) {
  const std::string spec = dir_.write("s.yaml", "params: {n: 1}\nprobes: [{at: load, limit: n}]");
  ASSERT_TRUE(succeeded(rewrite({"--spec", spec, "-D", "n=7", "--sample", "4", input_})));
  const probes::Spec loaded = probes::load_specs(manifest().sources, manifest().overrides);
  ASSERT_EQ(loaded.probes.size(), 1U);
  EXPECT_EQ(loaded.probes[0].limit, 7U);
  EXPECT_EQ(loaded.probes[0].sample, 4U);
}

TEST_F(Rewrite, EqualInputsGiveEqualBytesWhereverTheyLie) {
  const auto from_fresh_folder = [&] {
    const TempDir folder;
    const std::string spec =
        folder.write("s.yaml", "probes: [{at: [load, store], capture: [addr]}]");
    EXPECT_TRUE(succeeded(
        rewrite({"--spec", spec, "-p", "mem-bytes", folder.write("k.ptx", kTwoKernels)})));
    return read_file(output_);
  };
  EXPECT_EQ(from_fresh_folder(), from_fresh_folder());
}

TEST_F(Rewrite, ManifestsSurviveAssemblingAndLinking) {
  Words link = {"-arch=sm_90", "-o", dir_.file("linked.cubin")};
  for (const std::string name : {"one", "two"}) {
    const std::string ptx = dir_.write(
        name + ".ptx",
        ".version 8.0\n.target sm_90\n.address_size 64\n.visible .entry " + name + "() { ret; }\n");
    ASSERT_TRUE(succeeded(ptxprobe({"rewrite", "-e", "at: kernel.entry", ptx, "-o", ptx})));
    const ptxparse::Module module = ptxparse::parse(read_file(ptx));
    ASSERT_NE(injector::find_manifest(module), nullptr);
    EXPECT_EQ(injector::find_manifests(assemble(ptx)).at(0).twins.at(0).original, name);
    assemble(ptx, "--compile-only");
    link.push_back(ptx + ".cubin");
  }
  ASSERT_TRUE(succeeded(cuda_tool("nvlink", link)));
  Words kernels;
  for (const injector::Manifest& each : injector::find_manifests(read_file(link[2])))
    kernels.push_back(each.twins.at(0).original);
  EXPECT_THAT(kernels, testing::UnorderedElementsAre("one", "two"));
}

TEST_F(Rewrite, WarnsOfRefusedKernelsAndIdleProbes) {
  const std::string file = dir_.write("three.ptx", std::string(kTwoKernels) + R"(.entry full(
  .param .align 8 .b8 p[32760]) {
  .reg .b64 %a;
  ld.param.u64 %a, [p];
  ld.global.u64 %a, [%a];
})");
  const RunResult result = rewrite({"-e", kCountLoads, "-e", "at: atomic, kernel: copy", file});
  EXPECT_TRUE(succeeded(result));
  EXPECT_TRUE(has(result.err, "kernel 'full' is left unprobed: its PTX uses something"));
  EXPECT_TRUE(has(result.err, "three.ptx:22:"));
  EXPECT_TRUE(has(result.err, "remedy: change what the detail names"));
  EXPECT_TRUE(has(result.err, "probe 'probe2' (-e:1) matched nothing"));
  EXPECT_EQ(originals(), Words{"_Z4copyPi"});
}

TEST_F(Rewrite, ErrorsLeaveTheOutputUntouched) {
  const std::string done = dir_.file("done.ptx");
  ASSERT_TRUE(succeeded(ptxprobe({"rewrite", "-e", kCountLoads, input_, "-o", done})));
  const std::vector<std::pair<Words, std::string>> cases = {
      {{dir_.write("bad.ptx", kBrokenModule)}, "bad.ptx:4:"},
      {{dir_.write("empty.ptx", "")}, "empty.ptx:1:1: error:"},
      {{dir_.file("absent.ptx")}, "cannot read"},
      {{"/bin/true"}, "takes PTX text"},
      {{"-e", "at: lod", input_}, "-e:1:5: error:"},
      {{"-e", kCountLoads, dir_.write("old.ptx", kOldModule)}, "old.ptx:3:2: error:"},
      {{"-e", kCountLoads, done}, "error: this module has been rewritten already"},
      {{"-e", kCountLoads, "--assembler", "/bin/true", input_}, "is not a ptxas"},
  };
  dir_.write("out.ptx", "precious");
  for (const auto& [words, message] : cases) {
    EXPECT_TRUE(failed(rewrite(words), 1, message));
    EXPECT_EQ(read_file(output_), "precious");
  }
}

TEST_F(Rewrite, AFailedWriteLeavesTheOutputAndNoLitter) {
  dir_.write("out.ptx", "precious");
  dir_.write("in.ptx", std::string(kTwoKernels) + ".global .u32 " + std::string(2000, 'x') + ";");
  const RunResult result = run(
      {"sh", "-c", "ulimit -f 1; exec \"$@\"", "sh", PTXPROBE, "rewrite", input_, "-o", output_});
  EXPECT_TRUE(failed(result, 1, "cannot write " + output_));
  EXPECT_EQ(read_file(output_), "precious");
  EXPECT_EQ(std::distance(fs::directory_iterator(dir_.path()), {}), 2);
}

TEST_F(Rewrite, UnwritableOutputs) {
  fs::create_symlink("loop", dir_.file("loop"));
  for (const std::string& path : Words{dir_.file("no/such.ptx"), dir_.file("loop")}) {
    EXPECT_TRUE(failed(ptxprobe({"rewrite", input_, "-o", path}), 1, "cannot write " + path));
  }
}

TEST_F(Rewrite, WritesThroughLinksAndKeepsPermissions) {
  const std::string target = dir_.file("target.ptx");
  fs::create_symlink("target.ptx", output_);
  ASSERT_TRUE(succeeded(rewrite({input_})));  // The link dangles.
  fs::permissions(target, fs::perms(0640));
  ASSERT_TRUE(succeeded(rewrite({"-e", kCountLoads, output_})));  // In place.
  EXPECT_TRUE(fs::is_symlink(output_));
  EXPECT_TRUE(has(read_file(target), injector::kManifestPrefix));
  EXPECT_EQ(fs::status(target).permissions(), fs::perms(0640));
}

TEST_F(Rewrite, WritesIntoPipesAndOpenDescriptors) {
  ASSERT_EQ(mkfifo(output_.c_str(), 0600), 0);
  const std::string printed = ptxprobe({"rewrite", input_, "-o", "-"}).out;
  const auto script = [&](const char* text) {
    return run({"sh", "-c", text, PTXPROBE, input_, output_}, {.timeout_seconds = 60}).out;
  };
  EXPECT_EQ(script(R"("$0" rewrite "$1" -o "$2" & cat "$2")"), printed);
  ASSERT_TRUE(fs::is_fifo(output_));
  EXPECT_EQ(script(R"(echo first; "$0" rewrite "$1" -o /proc/self/fd/1)"), "first\n" + printed);
  EXPECT_TRUE(succeeded(ptxprobe({"rewrite", input_, "-o", "/dev/null"})));
}

}  // namespace
}  // namespace ptxprobe::test
