#include "injector/service/twin_entry.h"

#include "injector/service/site_table_json.h"
#include "runtime/abi/wire.h"

namespace ptxprobe::injector {
namespace {

using nlohmann::json;

struct Entry {
  abi::TwinCode code;
  std::string table;  ///< As MessagePack, which unlike JSON text keeps any bytes in a file's name.
  std::vector<std::string> warnings;
  uint32_t registers = 0;
  uint32_t spill_bytes = 0;
  uint32_t original_spill_bytes = 0;
  std::vector<std::string> gaps;

  auto members() {
    return std::tie(code, table, warnings, registers, spill_bytes, original_spill_bytes, gaps);
  }
};

}  // namespace

std::string write_twin_entry(const BuiltTwin& twin) {
  Entry entry{
      twin.code, {}, twin.warnings, twin.registers, twin.spill_bytes, twin.original_spill_bytes,
      twin.gaps};
  json::to_msgpack(twin.table, entry.table);
  return abi::to_bytes(std::move(entry));
}

BuiltTwin read_twin_entry(std::string_view bytes) {
  auto entry = abi::from_bytes<Entry>(bytes);
  return {.code = std::move(entry.code),
          .table = json::from_msgpack(entry.table).get<abi::SiteTable>(),
          .warnings = std::move(entry.warnings),
          .registers = entry.registers,
          .spill_bytes = entry.spill_bytes,
          .from_cache = true,
          .original_spill_bytes = entry.original_spill_bytes,
          .gaps = std::move(entry.gaps)};
}

}  // namespace ptxprobe::injector
