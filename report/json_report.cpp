// Results as JSON lines.
#include <fmt/format.h>

#include "probes/histogram.h"
#include "report/aggregates.h"
#include "report/host/json_host.h"
#include "report/json_events.h"
#include "report/json_values.h"
#include "report/report.h"
#include "report/spread.h"

namespace ptxprobe::cli {
namespace {

/// `element(0)` to `element(count - 1)`, with commas between.
template <class F>
std::string joined(size_t count, F element) {
  std::string out;
  for (size_t i = 0; i < count; ++i) out += (i == 0 ? "" : ",") + element(i);
  return out;
}

std::string member(std::string_view name, const std::string& json) {
  return json_string(name) + ':' + json;
}

std::string histogram(const probes::Aggregate& aggregate, const collector::Buckets& buckets) {
  std::string out;
  for (const auto& [bucket, count] : buckets) {
    const probes::BucketBounds bounds = probes::bucket_bounds(aggregate, bucket);
    out += fmt::format(R"({}{{"min":{},"max":{},"count":{}}})", out.empty() ? "" : ",",
                       json_value(bounds.min), json_value(bounds.max), count);
  }
  return '[' + out + ']';
}

std::string key_members(const probes::Probe& probe, const collector::Row& row) {
  return joined(probe.by.size(),
                [&](size_t i) { return member(probe.by[i].name, json_value(row.key.at(i))); });
}

std::string value_members(const probes::Probe& probe, const collector::Row& row) {
  return joined(probe.aggregates.size(), [&](size_t i) {
    const probes::Aggregate& aggregate = probe.aggregates[i];
    return member(aggregate.name, is_histogram(aggregate)
                                      ? histogram(aggregate, row.histograms.at(i))
                                      : json_value(row.values.at(i)));
  });
}

std::string strings(const std::vector<std::string>& texts) {
  return joined(texts.size(), [&](size_t i) { return json_string(texts[i]); });
}

std::string rate_members(const ProbeSummary& probe) {
  const std::vector<uint32_t>& rates = probe.rates_used;
  return fmt::format(R"(,"sample":{})", rates.back()) +
         (rates.size() == 1 ? "" : fmt::format(R"(,"sample_rates":[{}])", fmt::join(rates, ",")));
}

/// The last members of the aggregates and findings of one probe.
std::string line_end(const SpecResults& results, size_t probe) {
  const ProbeSummary& summary = results.summary.probes.at(probe);
  return fmt::format(R"({},"spec":{}{}}})"
                     "\n",
                     summary.was_sampled() ? rate_members(summary) : "", results.summary.number,
                     results.is_partial ? R"(,"partial":true)" : "");
}

std::string aggregate_start(const probes::Probe& probe, const collector::Row& row) {
  return fmt::format(R"({{"type":"aggregate","probe":{},"key":{{{}}},"values":{{{}}})",
                     json_string(probe.name), key_members(probe, row), value_members(probe, row));
}

std::string spread_start(const probes::Probe& probe, const ProbeResult& result,
                         const collector::Row& row, const Spread& spread) {
  const auto part = [&](size_t i) {
    const collector::Origin& origin = result.shares[i].origin;
    return fmt::format(R"({{{}"pid":{},"device":{},"value":{}}})",
                       origin.host.empty() ? "" : member("host", json_string(origin.host)) + ',',
                       origin.pid, origin.device, json_value(spread.values[i]));
  };
  const auto real = [](std::optional<double> number) {
    return number ? json_value(*number) : "null";
  };
  return fmt::format(R"({{"type":"spread","probe":{},"key":{{{}}},"aggregate":{},"shares":[{}],)"
                     R"("mean":{},"stddev":{},"cv":{})",
                     json_string(probe.name), key_members(probe, row),
                     json_string(probe.aggregates[spread.aggregate].name),
                     joined(spread.values.size(), part), real(spread.mean), real(spread.stddev),
                     real(spread.cv));
}

std::string finding_start(const probes::Probe& probe, const probes::FindingRule& finding,
                          const collector::Row& row) {
  std::string values;
  for (const auto& [name, value] : finding.lets) values += member(name, json_value(value)) + ',';
  return fmt::format(R"({{"type":"finding","probe":{},"message":{},"key":{{{}}},"values":{{{}}})",
                     json_string(probe.name), json_string(finding.message), key_members(probe, row),
                     values + value_members(probe, row));
}

std::string skipped_entry(const SkippedKernel& skipped) {
  const abi::OutcomeInfo& info = abi::describe(skipped.outcome);
  return fmt::format(R"({{"kernel":{},"launches":{},"reason":{},"hint":{},"detail":{}}})",
                     json_string(skipped.kernel), skipped.launches, json_string(info.name),
                     json_string(info.remedy), json_string(skipped.detail));
}

std::string loss(const Results& results, uint64_t counted) {
  return results.known_loss(counted) ? std::to_string(counted) : "null";
}

std::string probe_entry(const ProbeSummary& probe, uint32_t spec, const Results& results) {
  const std::string limit = probe.limit ? fmt::format(R"(,"limit":{},"limit_reached":{})",
                                                      *probe.limit, probe.limit_reached())
                                        : "";
  const std::string findings = probe.has_report
                                   ? fmt::format(R"(,"findings":{{"written":{},"omitted":{}}})",
                                                 probe.findings_written, probe.findings_omitted)
                                   : "";
  return fmt::format(R"({{"probe":{},"spec":{},"sites":{},"events":{{"delivered":{},"lost":{}}})"
                     R"({},"overflow":{},"unclosed":{}{}{}}})",
                     json_string(probe.name), spec, probe.sites, probe.delivered,
                     loss(results, probe.lost), rate_members(probe), probe.overflow, probe.unclosed,
                     limit, findings);
}

std::string spec_entry(const SpecSummary& spec) {
  return fmt::format(R"({{"spec":{},"sources":[{}],"embedded":{},"replaced":{}}})", spec.number,
                     strings(spec.sources), spec.is_embedded, spec.is_replaced);
}

std::string launches_member(const Results& results) {
  return fmt::format(R"("launches":{{"probed":{},"skipped":{}}})", results.launches_probed,
                     results.launches_skipped);
}

/// What the summary and the status share.
std::string run_members(const Results& results) {
  std::vector<std::string> probes;
  for (const SpecSummary& spec : results.specs) {
    for (const ProbeSummary& probe : spec.probes)
      probes.push_back(probe_entry(probe, spec.number, results));
  }
  return fmt::format(
      R"({},"events":{{"delivered":{},"lost":{}}},"skipped":[{}],"complete":{},"gaps":[{}],)"
      R"("specs":[{}],"probes":[{}])",
      launches_member(results), results.delivered, loss(results, results.lost),
      joined(results.skipped.size(), [&](size_t i) { return skipped_entry(results.skipped[i]); }),
      results.gaps.empty(), strings(results.gaps),
      joined(results.specs.size(), [&](size_t i) { return spec_entry(results.specs[i]); }),
      fmt::join(probes, ","));
}

class JsonSpecReport : public SpecReport {
 public:
  JsonSpecReport(const probes::Spec& spec, uint32_t number, Output& output,
                 const Allocations& allocations)
      : spec_(spec), number_(number), output_(output), allocations_(allocations) {}

  std::unique_ptr<collector::RecordSink> open(collector::Origin origin) override {
    return make_json_event_sink(spec_, number_, output_, std::move(origin), allocations_);
  }

  Sections render(const SpecResults& results) override {
    Sections sections;
    for (size_t i = 0; i < spec_.probes.size(); ++i) {
      const probes::Probe& probe = spec_.probes[i];
      const ProbeResult& result = results.probes.at(i);
      const std::string end = line_end(results, i);
      for (const collector::Row& row : result.rows) {
        sections.tables += aggregate_start(probe, row) + end;
        for (const Spread& spread : spreads_of(probe, result, row)) {
          sections.tables += spread_start(probe, result, row, spread) + end;
        }
      }
      for (const probes::FindingRule& finding : result.findings.top) {
        sections.findings += finding_start(probe, finding, result.rows.at(finding.row)) + end;
      }
    }
    return sections;
  }

 private:
  const probes::Spec& spec_;
  uint32_t number_;
  Output& output_;
  const Allocations& allocations_;
};

class JsonReport : public Report {
 public:
  explicit JsonReport(Output& output) : output_(output) {}

  std::unique_ptr<SpecReport> add_spec(const probes::Spec& spec, uint32_t number) override {
    return std::make_unique<JsonSpecReport>(spec, number, output_, host_.allocations());
  }

  collector::HostSink* host_sink() override { return &host_; }

  void write(const Sections& sections) override {
    output_.write(sections.tables + sections.findings);
  }

  void write_snapshot(const Sections& sections, const Status& status) override {
    output_.write(fmt::format(R"({{"type":"snapshot","seconds":{:.3f},{},"partial":true}})"
                              "\n{}{}",
                              status.seconds, launches_member(status.so_far), sections.tables,
                              sections.findings));
  }

  void finish(const Sections& sections, const Results& results) override {
    output_.write(host_.summary_line());
    const std::string trace =
        results.trace.empty() ? "" : ',' + member("trace", json_string(results.trace));
    output_.write(
        fmt::format(R"({}{}{{"type":"summary",{},"stopped":{},"warnings":[{}],"kernels":{}{}}})"
                    "\n",
                    sections.tables, sections.findings, run_members(results), results.stopped,
                    strings(results.warnings), disturbances_json(results.kernels), trace));
  }

 private:
  Output& output_;
  JsonHost host_{output_};
};

}  // namespace

std::unique_ptr<Report> make_json_report(Output& output) {
  return std::make_unique<JsonReport>(output);
}

std::string json_status(const Status& status) {
  Results results = status.so_far;
  for (SpecSummary& spec : results.specs) {
    if (spec.is_replaced) continue;
    for (ProbeSummary& probe : spec.probes) probe.rates_used = {probe.rate};
  }
  return fmt::format(R"({{"type":"status","on":{},"seconds":{:.3f},"processes":[{}],{}}})"
                     "\n",
                     status.is_on, status.seconds, fmt::join(status.processes, ","),
                     run_members(results));
}

}  // namespace ptxprobe::cli
