// Keeps docs/spec.md and the schema true: the examples load, and the tables are the catalogue's.
#include <gtest/gtest.h>

#include "probes/catalogue.h"
#include "tests/probes/fake_compiler.h"
#include "tests/probes/support.h"
#include "tests/support/temp_dir.h"

namespace ptxprobe::probes {
namespace {

std::string page() { return test::read_file(PTXPROBE_SOURCE_DIR "/docs/spec.md"); }

std::vector<std::string> pieces_between(const std::string& open, const std::string& close) {
  const std::string text = page();
  std::vector<std::string> pieces;
  for (size_t at = text.find(open); at != std::string::npos; at = text.find(open, at)) {
    at += open.size();
    pieces.push_back(text.substr(at, text.find(close, at) - at));
  }
  return pieces;
}

std::string code(std::string_view text) { return "`" + std::string(text) + "`"; }

void expect_row(std::initializer_list<std::string_view> cells) {
  std::string row = "|";
  for (const std::string_view cell : cells) row += " " + std::string(cell) + " |";
  EXPECT_NE(page().find(row + "\n"), std::string::npos) << "missing row:\n" << row;
}

TEST(SpecDocs, EveryExampleLoads) {
  const std::vector<std::string> files = pieces_between("```yaml\n", "```");
  const std::vector<std::string> inlines = pieces_between(" -e '", "'");
  EXPECT_FALSE(files.empty() || inlines.empty());
  for (const std::string& text : files) {
    EXPECT_FALSE(load_specs({{"spec.md", text}}, {}, fake_compiler).probes.empty()) << text;
  }
  for (const std::string& text : inlines) EXPECT_NO_THROW(load_inline(text)) << text;
}

TEST(SpecDocs, TablesCoverTheCatalogue) {
  for (const AttachPointInfo& point : attach_points()) expect_row({code(point.name), point.help});
  for (const AttachAliasInfo& alias : attach_aliases()) expect_row({code(alias.name), alias.help});
  for (const FieldInfo& field : fields()) {
    const std::string points = field.points == AttachSet::all() ? "any" : to_string(field.points);
    expect_row(
        {code(field.name), to_string(field.group), to_string(field.type), points, field.help});
  }
  const auto expect_calls = [](const auto& rows) {
    for (const auto& row : rows) {
      expect_row({code(std::string(row.name) + "(" + std::string(row.arguments) + ")"), row.help});
    }
  };
  expect_calls(functions());
  expect_calls(aggregators());
}

TEST(SpecDocs, EveryKeyIsDescribed) {
  for (const auto keys : {probe_keys(), report_keys()}) {
    for (const KeyInfo& key : keys) {
      EXPECT_NE(page().find("\n| " + code(key.name) + " |"), std::string::npos) << key.name;
    }
  }
}

TEST(Schema, TheCopyIsCurrent) {
  EXPECT_TRUE(json_schema() == test::read_file(PTXPROBE_SOURCE_DIR "/probes/spec.schema.json"))
      << "run: ptxprobe list --schema > probes/spec.schema.json";
}

TEST(Schema, DefinesEveryKeysShape) {
  const std::string schema = json_schema();
  const std::string definitions = schema.substr(schema.find("\"definitions\": {"));
  for (const auto keys : {spec_keys(), probe_keys(), report_keys()}) {
    for (const KeyInfo& key : keys) {
      EXPECT_NE(definitions.find("\n    \"" + std::string(key.shape) + "\": {"), std::string::npos)
          << key.name;
    }
  }
}

}  // namespace
}  // namespace ptxprobe::probes
