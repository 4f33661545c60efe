// A table that no format knows of, as a new file in results/tables would make it, reaches them all.
#include <gmock/gmock.h>

#include "tests/report/format_fixture.h"
#include "tests/report/perfetto/perfetto_trace.h"

namespace ptxprobe::test {
namespace {

using report::ReportFormat;
using testing::HasSubstr;

class NewTable : public testing::Test {
 protected:
  std::string write(ReportFormat kind) {
    Output output(dir_.file("results"));
    output.begin();
    const Table table{
        .name = "stalls",
        .title = "Stalls",
        .columns = {{"reason", "why", Unit::Text}, {"time_ns", "time", Unit::Nanoseconds}},
        .rows = {{{"barrier", uint64_t{2500}}}}};
    make_format(kind, output)->finish({.tables = {table}});
    EXPECT_EQ(output.close(), "");
    return dir_.file("results");
  }

  TempDir dir_;
};

TEST_F(NewTable, IsInTextJsonCsvSqliteAndThePage) {
  EXPECT_THAT(read_file(write(ReportFormat::Text)),
              HasSubstr("== Stalls\n  why         time\n  barrier  2.50 us\n"));
  EXPECT_THAT(read_file(write(ReportFormat::Json)),
              HasSubstr(R"({"type":"stalls","reason":"barrier","time_ns":2500})"));
  EXPECT_THAT(read_file(write(ReportFormat::Csv)), HasSubstr(R"("stalls","barrier",2500,)"));
  EXPECT_EQ(query(write(ReportFormat::Sqlite), "SELECT reason, time_ns FROM stalls"),
            Lines{"'barrier'|2500"});
  EXPECT_THAT(read_file(write(ReportFormat::Html)), HasSubstr(R"("shown":["barrier","2.50 us"])"));
}

TEST_F(NewTable, IsInPerfetto) {
  if (!PerfettoTrace::can_be_read()) GTEST_SKIP() << "run scripts/judges.sh";
  const PerfettoTrace trace(write(ReportFormat::Perfetto));
  EXPECT_EQ(trace.on("Results/Stalls").at(0).name, "why barrier, time 2.50 us");
  EXPECT_EQ(trace.on("Results/Stalls").at(0).arguments.at("time_ns"), "2500");
}

}  // namespace

}  // namespace ptxprobe::test
