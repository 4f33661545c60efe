#include "tests/report/html/made_up_run.h"

#include <gtest/gtest.h>

#include "report/aggregates.h"
#include "report/html/html_report.h"

namespace ptxprobe::test {
namespace {

probes::Spec spec_of(const std::vector<std::string>& probes) {
  std::vector<probes::SpecSource> sources(probes.size());
  for (size_t i = 0; i < probes.size(); ++i) sources[i] = {"-e", probes[i], true};
  return probes::load_specs(sources);
}

}  // namespace

MadeUpRun::MadeUpRun(const std::vector<std::string>& probes)
    : spec(spec_of(probes)),
      report(cli::make_html_report(output)),
      spec_report(report->add_spec(spec, 1)),
      sink_(spec_report->open(origin)) {
  output.begin();
  spec_results.probes.resize(probes.size());
  for (const probes::Probe& probe : spec.probes) {
    spec_results.summary.probes.push_back({.name = probe.name, .sites = 1});
  }
}

const collector::EmitterInfo* MadeUpRun::add_site(const abi::Site& site,
                                                  const std::string& kernel) {
  abi::Emitter emitter{.site = site};
  emitter.captures.assign(spec.probes.at(site.probe).captures.size(),
                          {.words = {abi::WordType::Unsigned}});
  return tables_.find_emitter(tables_.add({.kernel = kernel, .emitters = {emitter}}).first_emitter);
}

collector::Record MadeUpRun::record(const collector::EmitterInfo* site, uint32_t lanes,
                                    const std::vector<collector::Column>& columns,
                                    uint64_t launch) {
  collector::Record made{.source = site, .lanes = UINT32_MAX >> (32 - lanes), .launch = launch};
  std::ranges::copy(columns, made.columns.begin());
  return made;
}

void MadeUpRun::emit(const collector::EmitterInfo* site, uint32_t lanes,
                     const std::vector<collector::Column>& columns, uint64_t launch) {
  sink_->take(record(site, lanes, columns, launch));
  spec_results.summary.probes[site->emitter->site.probe].delivered += lanes;
  results.delivered += lanes;
}

std::string MadeUpRun::finish() {
  sink_->flush();
  for (size_t i = 0; i < spec.probes.size(); ++i) {
    spec_results.probes[i].findings = cli::findings_in(spec.probes[i], spec_results.probes[i].rows);
  }
  results.specs.push_back(spec_results.summary);
  report->finish(spec_report->render(spec_results), results);
  EXPECT_EQ(output.close(), "");
  return dir.file("page.html");
}

nlohmann::json MadeUpRun::data() const {
  const std::string page = read_file(dir.file("page.html"));
  const std::string before = R"(id="data">)";
  const size_t start = page.find(before) + before.size();
  return nlohmann::json::parse(page.substr(start, page.find('<', start) - start));
}

}  // namespace ptxprobe::test
