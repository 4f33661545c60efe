#include "recording/format/payloads.h"

#include "recording/format/fields.h"

namespace ptxprobe::trace {

static_assert(static_cast<int>(abi::WordType::Bool) == 0 &&
                  static_cast<int>(abi::WordType::Signed) == 1 &&
                  static_cast<int>(abi::WordType::Unsigned) == 2 &&
                  static_cast<int>(abi::WordType::Float) == 3 &&
                  static_cast<int>(abi::WordType::Choice) == 4 &&
                  static_cast<int>(abi::WordType::Phase) == 5,
              "traces store these numbers");

void fields(Run& x, auto& visit) { visit(x.writer, x.host, x.start, x.command); }

void fields(Source& x, auto& visit) { visit(x.name, x.text, x.is_inline); }
void fields(Signature& x, auto& visit) { visit(x.name, x.result, x.parameters); }
void fields(Expression& x, auto& visit) { visit(x.name, x.field, x.aggregator, x.bounds); }
void fields(Probe& x, auto& visit) {
  visit(x.name, x.at, x.is_per_warp, x.emits_events, x.has_report, x.limit, x.captures, x.by,
        x.aggregates);
}
void fields(Spec& x, auto& visit) {
  visit(x.number, x.is_embedded, x.sources, x.params, x.sample, x.functions, x.probes);
}

void fields(abi::Site& x, auto& visit) {
  visit(x.probe, x.id, x.function, x.opcode, x.ptx_line, x.file, x.line, x.at, x.is_lifted, x.pc,
        x.machine_opcode, x.stack);
}
void fields(abi::Capture& x, auto& visit) {
  visit(x.constant, x.words, x.is_list, x.choices, x.names);
}
void fields(abi::Emitter& x, auto& visit) { visit(x.site, x.captures); }
void fields(Sites& x, auto& visit) {
  visit(x.first_emitter, x.spec, x.table.kernel, x.table.probes, x.table.sites, x.table.emitters);
}

void fields(abi::Frame& x, auto& visit) {
  visit(x.file, x.line, x.function, x.is_user, x.is_device);
}
void fields(Stack& x, auto& visit) {
  abi::CallStack& its = x.stack;
  visit(its.number, its.frames, its.outer, its.op, its.module, its.alternatives, its.is_guess);
}

void fields(abi::HostEvent& x, auto& visit) {
  visit(x.kind, x.thread, x.device, x.stream, x.begin, x.end, x.gpu_begin, x.gpu_end, x.name,
        x.phase, x.launch, x.grid, x.block, x.bytes, x.address, x.source, x.memory, x.source_memory,
        x.was_probed, x.stack, x.was_counted, x.held);
}
void fields(abi::ClockAlignment& x, auto& visit) { visit(x.device, x.offset, x.error); }
void fields(abi::Measurement& x, auto& visit) {
  visit(x.kind, x.subject, x.name, x.value, x.time, x.stack);
}
void fields(HostEntry& x, auto& visit) { visit(x.pid, x.device, x.event, x.clock, x.measurement); }
void fields(Rules& x, auto& visit) { visit(x.sources, x.own_probes); }
void fields(Host& x, auto& visit) { visit(x.entries); }

void fields(ProbeCounts& x, auto& visit) {
  visit(x.sites, x.delivered, x.lost, x.overflow, x.unclosed, x.rate, x.rates_used, x.findings,
        x.launches_examined, x.launches, x.has_gaps);
}
void fields(Totals& x, auto& visit) {
  visit(x.spec, x.serial, x.row_chunks, x.is_partial, x.is_replaced, x.probes);
}
void fields(Cell& x, auto& visit) {
  visit(x.integer_low, x.integer_high, x.real, x.divisor, x.has_signed, x.has_unsigned, x.has_float,
        x.buckets, x.values);
}
void fields(Row& x, auto& visit) { visit(x.key, x.cells, x.stack); }
void fields(Finding& x, auto& visit) { visit(x.key, x.message, x.lets, x.stack); }
void fields(Rows& x, auto& visit) {
  visit(x.spec, x.serial, x.probe, x.origin, x.rows, x.findings);
}

void fields(Skipped& x, auto& visit) {
  visit(x.reason, x.kernel, x.detail, x.launches, x.was_wanted, x.remedy);
}
void fields(abi::Footprint& x, auto& visit) { visit(x.registers, x.local_bytes, x.blocks_per_sm); }
void fields(Disturbance& x, auto& visit) {
  abi::Footprints& its = x.footprints;
  visit(x.kernel, x.spec, x.spills_before, x.spills_after, its.block_threads, its.warp_slots,
        its.before, its.after, its.holds_blocks_back);
}
void fields(Summary& x, auto& visit) {
  visit(x.occasion, x.seconds, x.specs, x.launches_probed, x.launches_skipped, x.skipped,
        x.warnings, x.gaps, x.stopped, x.kernels);
}

template <class T>
std::string encode(const T& payload) {
  std::string bytes;
  FieldWriter writer(bytes);
  fields(const_cast<T&>(payload), writer);
  return bytes;
}

template <class T>
T decode(std::string_view bytes) {
  T payload;
  FieldReader reader(bytes);
  fields(payload, reader);
  return payload;
}

template std::string encode(const Run&);
template std::string encode(const Spec&);
template std::string encode(const Sites&);
template std::string encode(const Stack&);
template std::string encode(const Host&);
template std::string encode(const Rules&);
template std::string encode(const Totals&);
template std::string encode(const Rows&);
template std::string encode(const Summary&);
template Run decode(std::string_view);
template Spec decode(std::string_view);
template Sites decode(std::string_view);
template Stack decode(std::string_view);
template Host decode(std::string_view);
template Rules decode(std::string_view);
template Totals decode(std::string_view);
template Rows decode(std::string_view);
template Summary decode(std::string_view);

}  // namespace ptxprobe::trace
