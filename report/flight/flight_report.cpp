#include "report/flight/flight_report.h"

namespace ptxprobe::cli {
namespace {

class FlightReport : public SpecReport {
 public:
  FlightReport(std::unique_ptr<SpecReport> report, const probes::Spec& spec, ReportFormat format)
      : report_(std::move(report)), spec_(spec), format_(format) {}

  std::unique_ptr<collector::RecordSink> open(collector::Origin origin) override {
    return events_.open(origin, report_->open(origin));
  }

  Sections render(const SpecResults& results) override {
    Sections sections = report_->render(results);
    const UnfinishedWarps unfinished = events_.unfinished();
    if (format_ == ReportFormat::Json) {
      sections.findings +=
          json_last_events(unfinished, spec_, results.summary.number, results.is_partial);
      return sections;
    }
    const std::string text = text_last_events(unfinished, spec_, results.is_partial);
    if (format_ == ReportFormat::Text || format_ == ReportFormat::Html) sections.findings += text;
    if (format_ != ReportFormat::Text) print_lines(text);
    return sections;
  }

 private:
  std::unique_ptr<SpecReport> report_;
  const probes::Spec& spec_;
  ReportFormat format_;
  LastEvents events_;
};

}  // namespace

std::unique_ptr<SpecReport> with_last_events(std::unique_ptr<SpecReport> report,
                                             const probes::Spec& spec, ReportFormat format) {
  return std::make_unique<FlightReport>(std::move(report), spec, format);
}

}  // namespace ptxprobe::cli
