// `list`, with and without a file.
#include <filesystem>
#include <nlohmann/json.hpp>
#include <sstream>

#include "probes/catalogue.h"
#include "tests/cli/command_fixture.h"

namespace ptxprobe::test {
namespace {

using List = CommandTest;

/// For each JSON line of that type, the values of `keys`, joined by blanks.
Words rows(Words arguments, const std::string& type, const Words& keys) {
  arguments.insert(arguments.begin(), {"list", "--format", "json"});
  const RunResult result = ptxprobe(arguments);
  EXPECT_TRUE(succeeded(result));
  Words found;
  std::istringstream lines(result.out);
  for (std::string line; std::getline(lines, line);) {
    nlohmann::json object = nlohmann::json::parse(line);
    if (object.at("type") != type) continue;
    std::string row;
    for (const std::string& key : keys) {
      if (!row.empty()) row += ' ';
      row += object[key].is_string() ? object[key].get<std::string>() : object[key].dump();
    }
    found.push_back(row);
  }
  return found;
}

TEST_F(List, TheCatalogue) {
  const RunResult text = ptxprobe({"list"});
  EXPECT_TRUE(succeeded(text));
  for (const char* part : {"kernel.entry", "tid.x", "isnan(", "count()", "mem-bytes"}) {
    EXPECT_TRUE(has(text.out, part));
  }
  EXPECT_EQ(rows({}, "field", {"name"}).size(), probes::fields().size());
  EXPECT_EQ(rows({}, "attach_point", {"name"}).size(),
            probes::attach_points().size() + probes::attach_aliases().size());
}

TEST_F(List, EveryBuiltinIsValidAndDescribed) {
  const Words names = rows({}, "builtin", {"name"});
  ASSERT_FALSE(names.empty());
  for (const std::string& name : names) EXPECT_TRUE(succeeded(ptxprobe({"check", "-p", name})));
  for (const std::string& help : rows({}, "builtin", {"help"})) EXPECT_NE(help, "");
}

TEST_F(List, PrintsABuiltinAsItIsInstalled) {
  const Words names = rows({}, "builtin", {"name"});
  const Words paths = rows({}, "builtin", {"path"});
  const RunResult result = ptxprobe({"list", "--print", names.at(0)});
  EXPECT_TRUE(succeeded(result));
  EXPECT_EQ(result.out, read_file(paths.at(0)));
  EXPECT_TRUE(failed(ptxprobe({"list", "--print", "absent"}), 1, "mem-bytes"));
  EXPECT_TRUE(failed(ptxprobe({"list", "--print", "mem-bytes", input_}), 2, "no other argument"));
}

TEST_F(List, ParamsOfABuiltinCanBeSet) {
  EXPECT_TRUE(succeeded(ptxprobe({"check", "-p", "mem-bytes", "-D", "mem_bytes_percent=10"})));
  EXPECT_TRUE(failed(ptxprobe({"check", "-p", "mem-bytes", "-D", "absent=1"}), 1, "absent"));
}

TEST_F(List, PrintsTheSchema) {
  const RunResult result = ptxprobe({"list", "--schema"});
  EXPECT_TRUE(succeeded(result));
  EXPECT_TRUE(nlohmann::json::parse(result.out).at("properties").contains("probes"));
}

TEST_F(List, BothEndsOfARegion) {
  const std::string region = "{name: r, at: region, from: ptx_line == 10, to: line == 4}";
  EXPECT_EQ(rows({"-e", region, "-e", kCountLoads, "--kernel", "copy", input_}, "site",
                 {"probe", "at", "ptx_line"}),
            (Words{"r region.from 10", "loads load 10", "r region.to 12"}));
  EXPECT_TRUE(has(ptxprobe({"list", "-e", region, input_}).out, "region.to"));
}

TEST_F(List, KernelsOfPtx) {
  const std::string file = dir_.write("three.ptx", std::string(kTwoKernels) + kIndirectKernel);
  EXPECT_EQ(rows({file}, "kernel", {"kernel", "probeable", "reason"}),
            (Words{"copy true null", "clear true null", "dispatch false indirect_call"}));
  EXPECT_EQ(rows({file, "--kernel", "c*y", "--kernel", "regex:^d"}, "kernel", {"mangled"}),
            (Words{"_Z4copyPi", "dispatch"}));

  const RunResult text = ptxprobe({"list", "-"}, {.input = read_file(file)});
  for (const char* part : {"copy(int*)\n  probeable; PTX: sm_90", "remedy: call the functions",
                           "3 kernels, 2 probeable"}) {
    EXPECT_TRUE(has(text.out, part));
  }
}

TEST_F(List, SitesOfASpec) {
  EXPECT_EQ(
      rows({"-e", kCountLoads, "-e", kCaptureStores, input_}, "site",
           {"probe", "kernel", "ptx_line", "opcode", "file", "line"}),
      (Words{"loads copy 10 ld.global.u32 copy.cu 3", "stores copy 12 st.global.u32 copy.cu 4",
             "stores clear 19 st.global.u32 null null"}));
  const RunResult text = ptxprobe({"list", "-e", kCountLoads, input_});
  EXPECT_TRUE(has(text.out, "10  ld.global.u32  copy.cu:3\n"));
  EXPECT_TRUE(has(text.out, "no site matches"));
  EXPECT_EQ(text.err, "");
}

TEST_F(List, ProbesKeepTheOrderOfTheCommandLine) {
  const std::string spec = dir_.write("s.yaml", "probes: [{name: file, at: load}]");
  EXPECT_EQ(rows({"-e", "at: load", "--spec", spec, "-e", "at: load", "--kernel", "copy", input_},
                 "site", {"probe"}),
            (Words{"probe1", "file", "probe3"}));
}

TEST_F(List, WarnsOfAProbeThatMatchesNothing) {
  const RunResult result = ptxprobe({"list", "-e", "name: idle, at: atomic", input_});
  EXPECT_TRUE(succeeded(result));
  EXPECT_TRUE(has(result.err, "warning: probe 'idle' (-e:1) matched nothing"));
}

TEST_F(List, CompiledForms) {
  const std::string source =
      dir_.write("k.cu", "__global__ void k(int* p) { *p = 1; }\nint main() {}");
  const std::vector<std::pair<Words, std::string>> cases = {
      {{"-cubin", "-arch=sm_90"}, R"(k false no_ptx [] ["sm_90"])"},
      {{"-cubin", "-arch=sm_90", "-lineinfo"}, R"(k true null ["sm_90"] ["sm_90"])"},
      {{"-fatbin", "-arch=compute_80"}, R"(k true null ["sm_80"] [])"},
      {{"-arch=sm_90"}, R"(k true null ["sm_90"] ["sm_90"])"},
      {{"-shared", "-Xcompiler=-fPIC", "-gencode=arch=compute_90,code=sm_90"},
       R"(k false no_ptx [] ["sm_90"])"},
  };
  const std::string built = dir_.file("built");
  for (auto [options, expected] : cases) {
    options.insert(options.end(), {source, "-o", built});
    ASSERT_TRUE(succeeded(cuda_tool("nvcc", options)));
    EXPECT_EQ(rows({built}, "kernel", {"kernel", "probeable", "reason", "ptx", "machine_code"}),
              Words{expected});
  }
}

TEST_F(List, SaysWhichKernelsRunWouldLift) {
  const std::string source = dir_.write("k.cu", "__global__ void k(int* p) { *p = 1; }");
  for (const auto& [architecture, file, expected] :
       {std::tuple("-arch=sm_90", "k.cubin", "no_ptx true"),
        {"-arch=sm_75", "k.cubin", "no_ptx false"},
        {"-arch=sm_90", "libcublas.so.13", "closed_library false"}}) {
    ASSERT_TRUE(
        succeeded(cuda_tool("nvcc", {"-cubin", architecture, source, "-o", dir_.file(file)})));
    EXPECT_EQ(rows({dir_.file(file)}, "kernel", {"reason", "needs_lifting"}), Words{expected});
  }
}

TEST_F(List, HidesGeneratedTwins) {
  ASSERT_TRUE(succeeded(ptxprobe({"rewrite", "-e", kCaptureStores, input_, "-o", output_})));
  EXPECT_EQ(rows({output_}, "kernel", {"kernel"}), (Words{"copy", "clear"}));
}

TEST_F(List, ShowsEmbeddedProbes) {
  ASSERT_TRUE(succeeded(
      ptxprobe({"rewrite", "-e", kCountLoads, "-e", kCaptureStores, input_, "-o", output_})));
  const std::string cubin = dir_.file("out.cubin");
  ASSERT_TRUE(succeeded(cuda_tool("ptxas", {"-arch=sm_90", output_, "-o", cubin})));
  for (const std::string& file : {output_, cubin}) {
    EXPECT_EQ(rows({file, "--kernel", "c*y"}, "kernel", {"rewritable", "embedded"}),
              Words{R"(false ["loads","stores"])"});
    EXPECT_TRUE(has(ptxprobe({"list", file}).out, "  embedded probes: stores\n"));
  }
}

TEST_F(List, AgreesWithRewrite) {
  const std::string file = dir_.write("four.ptx", std::string(kTwoKernels) + kIndirectKernel +
                                                      ".entry full(.param .b8 p[32760]) { ret; }");
  EXPECT_EQ(
      rows({file}, "kernel", {"kernel", "probeable", "rewritable"}),
      (Words{"copy true true", "clear true true", "dispatch false true", "full false false"}));
  ASSERT_TRUE(
      succeeded(ptxprobe({"rewrite", "-e", "name: p, at: kernel.entry", file, "-o", file})));
  EXPECT_EQ(rows({file}, "kernel", {"embedded"}), (Words{"[\"p\"]", "[\"p\"]", "[\"p\"]", "[]"}));
}

TEST_F(List, WhatAnAnalysisRefusesHasAPlaceAsUnderRewrite) {
  const std::string file = dir_.write("deep.ptx", too_deep_loops() + ".entry fine() { ret; }");
  const std::string message = file + ":4:1: error: a function's loops are nested more than 256";
  EXPECT_TRUE(
      failed(ptxprobe({"rewrite", "-e", "name: p, at: loop", file, "-o", output_}), 1, message));
  const RunResult listed = ptxprobe({"list", file});
  EXPECT_EQ(listed.status, 1);
  EXPECT_TRUE(has(listed.err, message));
  EXPECT_TRUE(has(listed.out, "2 kernels, 1 probeable"));
}

TEST_F(List, AProgramWithoutKernels) {
  const RunResult result = ptxprobe({"list", "/bin/true"});
  EXPECT_TRUE(succeeded(result));
  EXPECT_TRUE(has(result.err, "has no kernels"));
}

TEST_F(List, BadFiles) {
  EXPECT_TRUE(failed(ptxprobe({"list", dir_.file("absent")}), 1, "No such file"));
  EXPECT_TRUE(failed(ptxprobe({"list", dir_.path()}), 1, "Is a directory"));
  EXPECT_TRUE(failed(ptxprobe({"list", dir_.write("notes", "hello")}), 1, "is not PTX"));
  EXPECT_TRUE(failed(ptxprobe({"list", dir_.write("a.ptx", "hello")}), 1, "a.ptx:1:1: error:"));
  EXPECT_TRUE(failed(ptxprobe({"list", dir_.write("b.ptx", kBrokenModule)}), 1, "b.ptx:4:"));
  const std::string cut = dir_.write("cut", read_file("/bin/true").substr(0, 200));
  EXPECT_TRUE(failed(ptxprobe({"list", cut}), 1, cut + ": "));
}

TEST_F(List, NamesASourceOutsideAsciiAsNvccWasGivenIt) {
  std::filesystem::create_directory(dir_.file("José"));
  const std::string source =
      dir_.write("José/größe.cu", "__global__ void k(int* p) {\n  *p = 1;\n}\n");
  for (const std::string form : {"-ptx", "-cubin"}) {
    const std::string built = dir_.file("built" + form);
    ASSERT_TRUE(
        succeeded(cuda_tool("nvcc", {form, "-lineinfo", "-arch=sm_90", source, "-o", built})));
    EXPECT_TRUE(has(ptxprobe({"list", "-e", kCaptureStores, built}).out, source + ":2")) << form;
  }
}

}  // namespace
}  // namespace ptxprobe::test
