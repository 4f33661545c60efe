// Results as text, with the answer first: findings, then one line on what was covered, then tables,
// and last what ran unprobed and the warnings.
#include <fmt/format.h>

#include <map>
#include <mutex>
#include <span>

#include "report/formats.h"
#include "report/text/probe_text.h"
#include "report/text/run_text.h"
#include "report/text/text_table.h"
#include "support/terminal.h"
#include "support/text.h"

namespace ptxprobe::report {
namespace {

std::string unclosed_text(const Results& results) {
  std::map<std::string, uint64_t> unclosed;
  for (const SpecResults& spec : results.specs) {
    for (const ProbeResults& probe : spec.probes) {
      if (probe.unclosed != 0) unclosed[probe.name] += probe.unclosed;
    }
  }
  std::string text;
  for (const auto& [probe, threads] : unclosed) {
    text += fmt::format("ptxprobe: probe '{}': {} ended inside the region, and gave nothing\n",
                        printable(probe), counted(threads, "thread"));
  }
  return text;
}

class TextFormat : public Format {
 public:
  TextFormat(Output& output, bool is_verbose) : output_(output), is_verbose_(is_verbose) {
    output.allow_colour();
  }

  void write_replaced(const SpecResults& spec) override {
    const std::lock_guard lock(mutex_);
    put(specs_text(std::span(&spec, 1), ""));
  }

  void write_snapshot(const Results& so_far) override {
    const std::lock_guard lock(mutex_);
    put(fmt::format("\nptxprobe: snapshot at {:.1f} s: {}\n{}", so_far.seconds,
                    launch_totals(so_far), specs_text(unwritten_specs(so_far), "")));
  }

  void finish(const Results& results) override {
    const std::lock_guard lock(mutex_);
    std::string text = results.verdict ? verdict_text(*results.verdict, sources_) : "";
    text += specs_text(unwritten_specs(results), '\n' + coverage_line(results));
    for (const Table& table : results.tables) {
      if (table.group == Table::Group::Coverage || table.title.empty()) continue;
      text += section_text(table, sources_);
    }
    std::string notices = unclosed_text(results) + warnings_text(results, is_verbose_);
    if (!results.trace.empty()) {
      notices += fmt::format("ptxprobe: the events are in the trace: ptxprobe report {}\n",
                             printable(results.trace));
    }
    put(text + unprobed_text(results) + (notices.empty() ? "" : '\n' + notices));
  }

 private:
  /// The findings of all `specs`, then `coverage`, then their tables.
  std::string specs_text(auto specs, const std::string& coverage) {
    std::string text;
    for (const SpecResults& spec : specs) {
      text += last_events_text(spec, sources_) + findings_text(spec, sources_);
    }
    text += coverage;
    for (const SpecResults& spec : specs) text += probe_tables_text(spec, is_verbose_, sources_);
    return text;
  }

  /// `text` starts with a blank line, which the top of a file does not need.
  void put(std::string_view text) {
    if (text.empty()) return;
    output_.write(text.substr(std::exchange(has_written_, true) || output_.is_stderr() ? 0 : 1));
  }

  Output& output_;
  const bool is_verbose_;
  std::mutex mutex_;
  SourceLines sources_;
  bool has_written_ = false;
};

class LastEventsOnStderr : public Format {
 public:
  void write_replaced(const SpecResults& spec) override {
    SourceLines sources;
    print_lines(last_events_text(spec, sources));
  }
  void write_snapshot(const Results& so_far) override { finish(so_far); }
  void finish(const Results& results) override {
    for (const SpecResults& spec : unwritten_specs(results)) write_replaced(spec);
  }
};

}  // namespace

std::unique_ptr<Format> make_text_format(Output& output, bool is_verbose) {
  return std::make_unique<TextFormat>(output, is_verbose);
}

std::unique_ptr<Format> make_last_events_on_stderr() {
  return std::make_unique<LastEventsOnStderr>();
}

}  // namespace ptxprobe::report
