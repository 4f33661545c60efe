// What goes into the page besides its pictures: source files, counts by line, rows and specs.
#include <gmock/gmock.h>
#include <sys/stat.h>

#include "report/html/page_results.h"
#include "report/html/source_file.h"
#include "tests/report/html/made_up_run.h"

namespace ptxprobe::report {
namespace {

using nlohmann::json;
using test::MadeUpRun;
using testing::ElementsAre;
using testing::HasSubstr;

collector::Row row(std::vector<abi::Value> key, std::vector<abi::Value> values) {
  const size_t count = values.size();
  return {std::move(key), std::move(values), std::vector<collector::Buckets>(count)};
}

TEST(PageSource, LinesKeepTheirIndentation) {
  const test::TempDir dir;
  EXPECT_THAT(read_source_file(dir.write("a.cu", "f() {\r\n\tx;\t// y\n\n}")).lines,
              ElementsAre("f() {", "    x;  // y", "", "}"));
}

TEST(PageSource, OnlyARegularTextFileOfBoundedSizeWithASourceNameIsRead) {
  const test::TempDir dir;
  ASSERT_EQ(mkfifo(dir.file("pipe.cu").c_str(), 0600), 0);
  std::filesystem::create_directory(dir.file("folder.cu"));
  std::filesystem::create_symlink(dir.write("private_key", "secret"), dir.file("link.cu"));
  dir.write("binary.cu", std::string("a\0b", 3));
  dir.write("large.cu", std::string(kMostSourceBytes + 1, 'x'));
  for (const auto& [name, problem] : {std::pair{"absent.cu", "not found"},
                                      {"pipe.cu", "not a regular file"},
                                      {"folder.cu", "not a regular file"},
                                      {"private_key", "not named like"},
                                      {"link.cu", "not named like"},
                                      {"binary.cu", "not text"},
                                      {"large.cu", "larger"}}) {
    const SourceFile file = read_source_file(dir.file(name));
    EXPECT_THAT(file.problem, HasSubstr(problem)) << name;
    EXPECT_TRUE(file.lines.empty()) << name;
  }
  EXPECT_EQ(read_source_file(dir.write("full.cu", std::string(kMostSourceBytes, 'x'))).problem, "");
}

TEST(PageSource, AllFilesTogetherAreBounded) {
  MadeUpRun run({"{at: load, capture: []}"});
  for (int i = 0; i < 9; ++i) {
    const std::string file =
        run.dir.write(std::to_string(i) + ".cu", std::string(kMostSourceBytes, 'x'));
    run.emit(run.add_site({.file = file, .line = 1}), 1, {});
  }
  run.finish();
  const json files = run.data()["sources"]["files"];
  EXPECT_EQ(files.at(7)["lines"].size(), 1U);
  EXPECT_EQ(files.at(8)["lines"].size(), 0U);
  EXPECT_THAT(files[8]["problem"].get<std::string>(), HasSubstr("left out"));
}

TEST(PageSource, ALineAddsUpItsRowsAndOnlyTheFileFieldNamesAFile) {
  MadeUpRun run({"{at: load, by: [file, line, opcode], aggregate: {most: max(size), n: count()}}",
                 "{at: load, by: [file, line, opcode], aggregate: {least: min(size)}}",
                 "{at: load, by: {file: opcode, line: line}, aggregate: {n: count()}}"});
  const std::string file = run.dir.write("a.cu", "one\ntwo\n");
  const uint64_t half = uint64_t{1} << 62;
  run.spec_results.probes[0].rows = {row({file, 2L, "a"}, {4L, half}),
                                     row({file, 2L, "b"}, {8L, 1UL})};
  run.spec_results.probes[1].rows = {row({file, 1L, "a"}, {4L}), row({file, 1L, "b"}, {8L})};
  run.spec_results.probes[2].rows = {row({run.dir.write("b.cu", "other"), 1L}, {1UL})};
  run.finish();
  const json sources = run.data()["sources"];
  ASSERT_EQ(sources["files"].size(), 1U);
  EXPECT_EQ(sources["files"][0]["counts"],
            json::parse(R"([[2,0,"4611686018427387905"],[1,1,"4"]])"));
  EXPECT_EQ(sources["columns"][0]["unit"], "n");
}

TEST(PageTables, TheLargestRowsStayAndTheRestAreCounted) {
  MadeUpRun run({"{at: load, by: [thread], aggregate: {n: count()}}"});
  for (uint64_t i = 0; i < kMostTableRows + 5; ++i)
    run.spec_results.probes[0].rows.push_back(row({i}, {2 * i}));
  run.finish();
  const json table = run.data()["probes"][0]["table"];
  EXPECT_EQ(table["total"], kMostTableRows + 5);
  ASSERT_EQ(table["rows"].size(), kMostTableRows);
  EXPECT_EQ(table["rows"].back()["cells"], json({"5", "10"}));
}

TEST(PageSpecs, AReplacedSpecStaysAndASnapshotLeavesNoTrace) {
  MadeUpRun run({"{name: p, at: load, aggregate: {n: count()}}"});
  SpecResults earlier = run.spec_results;
  earlier.probes[0].rows = {row({}, {3UL})};
  earlier.is_partial = true;
  run.gatherer.write_snapshot({.specs = {earlier}});
  earlier.is_partial = false;
  run.gatherer.write_replaced(earlier);
  const auto later = run.gatherer.add_spec(run.spec, 2);
  run.spec_results.number = 2;
  run.spec_results.probes[0].rows = {row({}, {5UL})};
  EXPECT_THAT(test::read_file(run.finish()), testing::StartsWith("<!DOCTYPE html>"));
  const json probes = run.data()["probes"];
  ASSERT_EQ(probes.size(), 2U);
  EXPECT_EQ(probes[0]["table"]["rows"][0]["cells"], json({"3"}));
  EXPECT_EQ(probes[1]["table"]["rows"][0]["cells"], json({"5"}));
  EXPECT_EQ(probes[1]["spec"], 2);
}

TEST(PageSpecs, PartialResultsAreShownIfNoOthersCome) {
  MadeUpRun run({"{at: load, aggregate: {n: count()}}"});
  run.spec_results.is_partial = true;
  run.spec_results.probes[0].rows = {row({}, {3UL})};
  run.finish();
  EXPECT_EQ(run.data()["probes"].at(0)["table"]["rows"][0]["cells"], json({"3"}));
}

}  // namespace
}  // namespace ptxprobe::report
