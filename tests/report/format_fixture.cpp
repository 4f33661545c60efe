#include "tests/report/format_fixture.h"

#include <sqlite3.h>

#include <bit>
#include <stdexcept>

#include "tests/support/process.h"

namespace ptxprobe::test {

Lines query(const std::string& database, const std::string& sql) {
  sqlite3* connection = nullptr;
  sqlite3_open_v2(database.c_str(), &connection, SQLITE_OPEN_READONLY, nullptr);
  const std::unique_ptr<sqlite3, int (*)(sqlite3*)> closer(connection, sqlite3_close);
  sqlite3_stmt* statement = nullptr;
  sqlite3_prepare_v2(connection, sql.c_str(), -1, &statement, nullptr);
  const std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> finalizer(statement,
                                                                        sqlite3_finalize);
  Lines rows;
  int status = SQLITE_ERROR;
  while (statement != nullptr && (status = sqlite3_step(statement)) == SQLITE_ROW) {
    std::string& row = rows.emplace_back();
    for (int i = 0; i < sqlite3_column_count(statement); ++i) {
      const std::string quote = sqlite3_column_type(statement, i) == SQLITE_TEXT ? "'" : "";
      const auto* text = reinterpret_cast<const char*>(sqlite3_column_text(statement, i));
      row += (i == 0 ? "" : "|") + quote + (text != nullptr ? text : "NULL") + quote;
    }
  }
  if (status != SQLITE_DONE) throw std::runtime_error(sql + ": " + sqlite3_errmsg(connection));
  return rows;
}

bool works(const std::vector<std::string>& command) {
  std::vector<std::string> words = {"env"};
  words.insert(words.end(), command.begin(), command.end());
  return run(words).status == 0;
}

Export::Export(report::ReportFormat format)
    : output_(dir_.file("results")), format_(make_format(format, output_)) {
  output_.begin();
}

Export::LoadedSpec& Export::load(const std::string& yaml) {
  LoadedSpec& loaded = specs_.emplace_back();
  loaded.spec = probes::load_specs({{"test.yaml", yaml}});
  loaded.results = {.number = static_cast<uint32_t>(specs_.size()), .sources = {"test.yaml"}};
  for (const probes::Probe& probe : loaded.spec.probes)
    loaded.results.probes.push_back(ProbeResults::of(probe));
  loaded.events = gatherer_.add_spec(loaded.spec, loaded.results.number);
  return loaded;
}

void Export::feed(LoadedSpec& spec, const Event& event) {
  std::vector<abi::Capture> captures;
  collector::Record record{{.lanes = 1}};
  collector::LaneWords* column = record.columns.data();
  for (const abi::Value& value : event.captures) {
    abi::Capture& capture = captures.emplace_back();
    const auto add_word = [&](abi::WordType type, uint64_t word) {
      capture.words = {type};
      (column++)->first = word;
    };
    if (const auto* natural = std::get_if<uint64_t>(&value)) {
      add_word(abi::WordType::Unsigned, *natural);
    } else if (const auto* integer = std::get_if<int64_t>(&value)) {
      add_word(abi::WordType::Signed, *integer);
    } else if (const auto* real = std::get_if<double>(&value)) {
      add_word(abi::WordType::Float, std::bit_cast<uint64_t>(*real));
    } else if (const auto* flag = std::get_if<bool>(&value)) {
      add_word(abi::WordType::Bool, *flag ? 1 : 0);
    } else {
      capture.constant = value;
    }
  }
  feed(spec, event, std::move(captures), record);
}

void Export::feed(LoadedSpec& spec, const Event& event, std::vector<abi::Capture> captures,
                  collector::Record record) {
  const abi::SiteTable table{.kernel = event.kernel};
  const abi::Emitter emitter{{.probe = event.probe, .id = 5}, std::move(captures)};
  const collector::EmitterInfo source{
      0, static_cast<uint32_t>(collector::word_count(emitter.captures)), &table, &emitter};
  record.source = &source;
  record.launch = event.launch;
  record.block = {2, 3, 4};
  record.warp = 1;
  const std::unique_ptr<collector::RecordSink> sink = spec.events->open(event.origin);
  sink->take(record);
  sink->flush();
}

std::string Export::finish(Results results) {
  for (const LoadedSpec& spec : specs_) results.add(spec.results);
  gatherer_.finish(results);
  if (const std::string error = output_.close(); !error.empty()) throw std::runtime_error(error);
  return dir_.file("results");
}

}  // namespace ptxprobe::test
