// The part of a twin's parameter that its checks read.
#pragma once

#include <string>

#include "runtime/agent/checks/buffers.h"

namespace ptxprobe::agent {

struct LaunchChecks {
  std::string bytes;  ///< The abi::CheckFacts and the extents.
  DeviceTable table;

  /// `list` lacks its count. Throws.
  static LaunchChecks of(Context& context, const LoadedTwin& twin, const TwinPart& part,
                         const LaunchBuffers& buffers, abi::BufferList list) {
    const abi::CellCounts& cells = twin.code().cells;
    LaunchChecks result;
    if (!buffers.table.empty())
      result.table = context.tables().upload(context, std::as_bytes(std::span(buffers.table)));
    abi::CheckFacts facts{.tallies = part.launch_context.counters + cells.tallies_offset(),
                          .reports = part.fold.totals + cells.first_report() * sizeof(uint64_t),
                          .table = result.table.address,
                          .table_size = static_cast<uint32_t>(buffers.table.size()),
                          .twin = twin.code().twin,
                          .stack = part.stack};
    context.checks().fill(facts);
    if (twin.code().needs.checks.names_buffers())
      facts.buffers = context.checks().write_list(list, buffers.notes);
    result.bytes.assign(reinterpret_cast<const char*>(&facts), sizeof facts);
    result.bytes.append(reinterpret_cast<const char*>(buffers.extents.data()),
                        buffers.extents.size() * sizeof(abi::Extent));
    return result;
  }
};

}  // namespace ptxprobe::agent
