#include "tests/report/html/made_up_run.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "runtime/abi/site_table.h"

namespace ptxprobe::test {
namespace {

probes::Spec spec_of(const std::vector<std::string>& probes) {
  std::vector<probes::SpecSource> sources(probes.size());
  for (size_t i = 0; i < probes.size(); ++i) sources[i] = {"-e", probes[i], true};
  return probes::load_specs(sources);
}

}  // namespace

MadeUpRun::MadeUpRun(const std::vector<std::string>& probes, bool keeps_last_events)
    : spec(spec_of(probes)),
      gatherer({format.get()}, keeps_last_events),
      sink_(events->open(origin)) {
  output.begin();

  for (const probes::Probe& probe : spec.probes) {
    spec_results.probes.emplace_back(ProbeResults::of(probe)).sites = 1;
  }
}

const collector::EmitterInfo* MadeUpRun::add_site(const abi::Site& site,
                                                  const std::string& kernel) {
  abi::Emitter emitter{.site = site};
  emitter.captures.assign(spec.probes.at(site.probe).captures.size(),
                          {.words = {abi::WordType::Unsigned}});
  const abi::Emitter end_mark{{.at = std::string(abi::kEndMark)}};
  return tables_.find_emitter(
      tables_.add({.kernel = kernel, .emitters = {emitter, end_mark}}).first_emitter);
}

collector::Record MadeUpRun::record(const collector::EmitterInfo* site, uint32_t lanes,
                                    const std::vector<collector::LaneWords>& columns,
                                    uint64_t launch) {
  collector::Record made{{.source = site, .lanes = UINT32_MAX >> (32 - lanes), .launch = launch}};
  std::ranges::copy(columns, made.columns.begin());
  return made;
}

void MadeUpRun::emit(const collector::EmitterInfo* site, uint32_t lanes,
                     const std::vector<collector::LaneWords>& columns, uint64_t launch) {
  sink_->take(record(site, lanes, columns, launch));
  spec_results.probes[site->emitter->site.probe].delivered += lanes;
}

std::string MadeUpRun::finish() {
  sink_->flush();
  for (ProbeResults& probe : spec_results.probes) probe.make_findings();
  results.add(spec_results);
  gatherer.finish(results);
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
