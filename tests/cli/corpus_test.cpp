// Every corpus file, rewritten with probes at all attach points, must still assemble.
#include <algorithm>
#include <atomic>
#include <fstream>
#include <sstream>
#include <thread>

#include "injector/service/manifest.h"
#include "ptxparse/parser.h"
#include "tests/cli/command_fixture.h"

namespace ptxprobe::test {
namespace {

constexpr const char* kCorpus = PTXPROBE_TEST_INPUTS "/ptx-corpus/";

constexpr const char* kEverything = R"(
probes:
  - at: [kernel.entry, kernel.exit]
    when: {any: [thread < 64, warp in 2..3]}
    capture: [thread, clock]
    aggregate: {threads: count()}
  - at: [load, store, atomic]
    when: {all: [space != "local", addr & 0xf0]}
    capture: [addr, value]
    by: [access]
    aggregate: {bytes: sum(size), top: max(addr)}
  - at: branch
    when: divergent
    level: warp
    sample: 4
    limit: 100
    capture: [taken, active_mask]
    aggregate: {first: min(lane)}
  - at: [warp.exit, function.exit, barrier]
    aggregate: {cycles: hist(elapsed), visits: max(hits)}
  - at: [copy, mma, call, loop.exit]
    by: [iteration]
    aggregate: {bytes: sum(size), used: sum(sectors), conflicts: sum(bank_conflicts)}
)";

struct CorpusFile {
  std::string path;
  Words ptxas_flags;
};

std::vector<CorpusFile> corpus_files() {
  std::ifstream manifest(std::string(kCorpus) + "MANIFEST.tsv");
  std::vector<CorpusFile> files;
  std::string line;
  std::getline(manifest, line);  // The heading.
  while (std::getline(manifest, line)) {
    std::istringstream flags(line.substr(line.rfind('\t') + 1));
    files.push_back({kCorpus + line.substr(0, line.find('\t')),
                     {std::istream_iterator<std::string>(flags), {}}});
  }
  return files;
}

void rewrite_and_assemble(CorpusFile file, const std::string& spec) {
  SCOPED_TRACE(file.path);
  const TempDir dir;
  const std::string output = dir.file("out.ptx");
  const ptxparse::Module original = ptxparse::parse(read_file(file.path));
  // A trial would leave out the very twins that this test is to find.
  const RunResult result =
      ptxprobe({"rewrite", "--no-trial", "--spec", spec, file.path, "-o", output});
  const bool is_old = original.version < ptxparse::Version{6, 0} || original.address_size != 64;
  if (is_old && failed(result, 1, "error: this module cannot be probed")) return;
  ASSERT_TRUE(succeeded(result));

  // No kernel is passed over in silence.
  const ptxparse::Module rewritten = ptxparse::parse(read_file(output));
  const ptxparse::Variable* array = injector::find_manifest(rewritten);
  size_t accounted =
      array ? injector::read_manifest(injector::manifest_text(*array)).twins.size() : 0;
  for (size_t at = 0; (at = result.err.find("is left unprobed", at)) != std::string::npos; ++at) {
    ++accounted;
  }
  const size_t kernels = std::ranges::count_if(original.items, [](const ptxparse::Item& item) {
    const auto* function = std::get_if<ptxparse::Function>(&item);
    return function != nullptr && function->is_kernel && function->is_definition;
  });
  EXPECT_EQ(accounted, kernels) << result.err;

  file.ptxas_flags.insert(file.ptxas_flags.end(), {output, "-o", dir.file("out.cubin")});
  EXPECT_TRUE(succeeded(cuda_tool("ptxas", file.ptxas_flags)));
}

TEST(Corpus, AssemblesWithEveryKindOfProbe) {
  const std::vector<CorpusFile> files = corpus_files();
  if (files.empty()) GTEST_SKIP() << "there is no corpus in " << kCorpus;
  const TempDir dir;
  const std::string spec = dir.write("everything.yaml", kEverything);
  std::atomic<size_t> next = 0;
  std::vector<std::jthread> workers(std::clamp(std::thread::hardware_concurrency(), 1U, 8U));
  for (std::jthread& worker : workers) {
    worker = std::jthread([&] {
      for (size_t i = next++; i < files.size(); i = next++) {
        EXPECT_NO_THROW(rewrite_and_assemble(files[i], spec)) << files[i].path;
      }
    });
  }
}

}  // namespace
}  // namespace ptxprobe::test
