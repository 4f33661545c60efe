#include "injector/rewrite/site_inputs.h"

#include <algorithm>
#include <stdexcept>

namespace ptxprobe::injector {

using namespace ptxparse;
using probes::AttachPoint;

constexpr std::string_view kClock = "%clock64";

FunctionState::FunctionState(const KernelCode& code, size_t function, BodyBuilder& out)
    : out_(out) {
  const FunctionView& view = code.sites.slice().functions[function];
  const SpinLoops& spin_loops = code.sites.spin_loops(function);
  const auto is_new = [&](const Operand& own) {
    return initial_.emplace(own.name, integer(0)).second;
  };
  const auto clear_at = [&](BlockId block, const Operand& own) {
    updates_.emplace(view.start_of(block), make_instruction("mov.u64", {own, integer(0)}));
  };
  if (view.function.is_kernel) {
    for (uint32_t i = 0; i < code.plan.waiting_counts.size(); ++i) {
      const Operand own = waiting_counts(i);
      out.declare(make_register("b32", own.name));
      updates_.emplace(code.plan.waiting_counts[i], make_instruction("mov.b32", {own, integer(0)}));
    }
  }
  for (const CompiledStep& compiled : code.by_function[function]) {
    const CodeSite& site = compiled.site;
    if (compiled.uses(ArgKind::Iteration) && is_new(trips(*site.loop))) {
      const Operand count = trips(*site.loop);
      const BlockId header = view.loops.loops()[*site.loop].header;
      updates_.emplace(view.start_of(header),
                       make_instruction("add.u64", {count, count, integer(1)}));
      for (const BlockId before : view.cfg.block(header).predecessors) {
        if (!view.loops.contains(*site.loop, before)) clear_at(before, count);
      }
    }
    if (!compiled.uses(ArgKind::Elapsed)) continue;
    if (site.point == AttachPoint::FunctionExit) initial_[entered().name] = name(kClock);
    if (!site.is_poll() || !is_new(first_poll())) continue;
    // A poll that succeeds clears the register. So must a spin loop that gives up.
    for (LoopId id = 0; id < view.loops.loops().size(); ++id) {
      for (const Edge& exit : view.loops.loops()[id].exits) {
        if (spin_loops.is_spin(id) && !spin_loops.contains(exit.to))
          clear_at(exit.to, first_poll());
      }
    }
  }
}

void FunctionState::enter() const {
  for (const auto& [own, value] : initial_) {
    out_.declare(make_register("b64", own));
    out_.add("mov.u64", {name(own), value});
  }
}

void FunctionState::reach(size_t statement) const {
  const auto [first, last] = updates_.equal_range(statement);
  for (auto update = first; update != last; ++update) out_.add(update->second);
}

bool SiteInputs::is_result(const SnippetArg& arg) const {
  switch (arg.kind) {
    case ArgKind::Operand:
      return arg.field == probes::Field::Dst ||
             (arg.field == probes::Field::Value && site_.access->kind == AccessKind::kLoad);
    case ArgKind::Guard:
    case ArgKind::Hits: return site_.is_poll();
    case ArgKind::Latency: return true;
    case ArgKind::Elapsed: return site_.point == AttachPoint::Barrier;
    default: return false;
  }
}

void SiteInputs::prepare(const SnippetArg& arg) {
  if (poll_guard_ || !site_.is_poll() || !is_result(arg)) return;
  const Instruction& poll = *site_.instruction;
  if (poll.guard && poll.guard->predicate == poll.operands[0].name) {
    poll_guard_ = own_guard();
  }
}

Operand SiteInputs::compute(const SnippetArg& arg) {
  switch (arg.kind) {
    case ArgKind::Guard: return guard();
    case ArgKind::Destination: return destination();
    case ArgKind::Operand: return element(arg);
    case ArgKind::Address:
      return address(site_.access ? site_.access->address : *site_.copy->address, site_.space);
    case ArgKind::SharedAddress: return address(site_.copy->shared_address, Space::kShared);
    case ArgKind::Size: return copy_size();
    case ArgKind::Clock: return read(kClock);
    case ArgKind::Time: return read("%globaltimer");
    case ArgKind::Hits: return hits();
    case ArgKind::Iteration:
      return make("sub.u64", "b64",
                  {context_.state.trips(*site_.loop),
                   integer(site_.point == AttachPoint::LoopExit ? 0 : 1)});
    case ArgKind::Latency: {
      const Operand value = saved({.kind = ArgKind::Operand, .field = probes::Field::Dst});
      return make("sub.u64", "b64", {clock_after(value), *timer_});
    }
    case ArgKind::Elapsed: return elapsed();
    default: throw std::logic_error("no code to save " + to_string(arg));
  }
}

Operand SiteInputs::make(std::string_view opcode, const std::string& type,
                         std::vector<Operand> sources) {
  Operand result = registers_.take(type);
  sources.reserve(sources.size() + 1);  // Not twice the size, for each statement of a large twin.
  sources.insert(sources.begin(), result);
  out_.add(opcode, std::move(sources));
  return result;
}

// ---- Control

Operand SiteInputs::own_guard() {
  const std::optional<Guard>& guard =
      context_.view
          .instruction(site_.point == AttachPoint::LoopExit ? site_.statement : site_.origin)
          ->guard;
  if (!guard) return make("mov.pred", "pred", {integer(1)});
  return make(guard->negated ? "not.pred" : "mov.pred", "pred", {name(guard->predicate)});
}

Operand SiteInputs::guard() {
  if (site_.point == AttachPoint::LoopExit) return leaves_loop();
  if (!site_.is_poll()) return own_guard();
  return make("and.pred", "pred",
              {poll_guard_ ? *poll_guard_ : own_guard(), site_.instruction->operands[0]});
}

Operand SiteInputs::leaves_loop() {
  const FunctionView& view = context_.view;
  const auto is_outside = [&](size_t statement) {
    return statement == view.function.body.size() ||
           !view.loops.contains(*site_.loop, view.cfg.block_of(statement));
  };
  const std::vector<size_t> labels =
      branch_destinations(view.function, view.symbols, site_.statement);
  const bool always_jumps_out = std::ranges::all_of(labels, is_outside);  // A `ret` has none.
  const Operand jumps_out = make("mov.pred", "pred", {integer(always_jumps_out ? 1 : 0)});
  for (size_t i = 0; i < labels.size() && !always_jumps_out; ++i) {
    if (!is_outside(labels[i])) continue;
    const Operand& index = view.instruction(site_.statement)->operands.front();
    out_.add("setp.eq.or.u32", {jumps_out, index, integer(i), jumps_out});
  }
  const Operand jumps = own_guard();
  if (!is_outside(site_.statement + 1)) return make("and.pred", "pred", {jumps, jumps_out});
  return make("or.pred", "pred", {make("not.pred", "pred", {jumps}), jumps_out});
}

Operand SiteInputs::destination() {
  Operand taken = integer(0);
  if (is_indirect_branch(*site_.instruction)) {
    // Several entries of the table may be one label.
    const Operand index = make("mov.b32", "b32", {site_.instruction->operands.front()});
    const std::vector<size_t> labels =
        branch_destinations(context_.view.function, context_.view.symbols, site_.statement);
    const Operand is_repeat = registers_.take("pred");
    for (auto label = labels.begin(); label != labels.end(); ++label) {
      const auto first = std::ranges::find(labels, *label);
      if (first == label) continue;
      out_.add("setp.eq.u32", {is_repeat, index, integer(label - labels.begin())});
      out_.add("selp.b32", {index, integer(first - labels.begin()), index, is_repeat});
    }
    taken = index;
  }
  return make("selp.b32", "b32", {taken, integer(-1), own_guard()});
}

Operand SiteInputs::hits() {
  const Operand visits = context_.code.state.register_of(visits_of(site_));
  Operand earlier = make("mov.u64", "b64", {visits});
  const Operand step = site_.is_conditional() ? widen(saved({ArgKind::Guard}), 1) : integer(1);
  out_.add("add.u64", {visits, visits, step});
  return earlier;
}

// ---- Time

/// Reads the clock once the 64-bit `value` has arrived. A warp issues in order, and ptxas does not
/// move a clock read above a vote, so a vote that depends on `value` delays the read.
Operand SiteInputs::clock_after(const Operand& value) {
  const Operand zero = make("cvt.u32.u64", "b32", {value});
  out_.add("and.b32", {zero, zero, context_.code.state.register_of(kOpaqueZero)});
  const Operand never = make("setp.ne.u32", "pred", {zero, integer(0)});
  out_.add("vote.sync.ballot.b32", {zero, never, make("activemask.b32", "b32", {})});
  const Operand now = read(kClock);
  return make("add.u64", "b64", {now, widen(zero, 32)});
}

void SiteInputs::start_timer(const SnippetArg& arg) {
  if (timer_ || !is_result(arg)) return;
  if (arg.kind == ArgKind::Latency) timer_ = clock_after(saved({ArgKind::Address}));
  if (arg.kind == ArgKind::Elapsed) timer_ = read(kClock);
}

Operand SiteInputs::elapsed() {
  // A poll may suspend the thread, but only an instruction that reads its result waits for that.
  const Operand now =
      site_.is_poll() ? clock_after(widen(saved({ArgKind::Guard}), 1)) : read(kClock);
  Operand start = site_.ends_thread() ? context_.code.state.register_of({ArgKind::Started})
                                      : timer_.value_or(context_.state.entered());
  if (site_.is_poll() && context_.code.sites.spin_loops(site_.function).retries(site_.block)) {
    const Operand first = context_.state.first_poll();
    const Operand is_first = make("setp.eq.u64", "pred", {first, integer(0)});
    start = make("selp.b64", "b64", {start, first, is_first});
    out_.add("selp.b64", {first, integer(0), start, saved({ArgKind::Guard})});
  }
  return make("sub.u64", "b64", {now, start});
}

// ---- Addresses, sizes and operands

Operand SiteInputs::half_of(const Operand& source, uint32_t index) {
  const std::vector<Operand> halves = {registers_.take("b64"), registers_.take("b64")};
  out_.add("mov.b128", {vector_of(halves), source});
  return halves[index];
}

Operand SiteInputs::widen(const Operand& source, uint32_t bits) {
  if (bits == 1)
    return make(
        "selp.b64", "b64",
        {integer(source.negated ? 0 : 1), integer(source.negated ? 1 : 0), name(source.name)});
  if (bits == 128) return half_of(source, 0);
  const std::string size = std::to_string(bits);
  // There is no 8-bit mov, and cvt takes no float register.
  const Operand copy = bits == 8 ? source : make("mov.b" + size, "b" + size, {source});
  return bits == 64 ? copy : make("cvt.u64.u" + size, "b64", {copy});
}

Operand SiteInputs::address(size_t index, Space space) {
  const Operand& operand = site_.instruction->operands[index];
  Operand base = name(operand.name);
  base.component = operand.component;
  Operand result;
  if (operand.kind == OperandKind::kElement) {
    result = make("mov.u64", "b64", {operand});
  } else if (operand.name.empty()) {
    result = make("mov.u64", "b64", {integer(operand.value)});
  } else {
    const uint32_t bits = register_bits(base);
    if (bits == 64 && operand.value != 0) {
      result = make("add.s64", "b64", {base, integer(operand.value)});
    } else {
      result = bits != 0 ? widen(base, bits) : make("mov.u64", "b64", {base});
      if (operand.value != 0) out_.add("add.s64", {result, result, integer(operand.value)});
    }
  }
  if (space == Space::kShared || space == Space::kLocal) {
    out_.add("and.b64", {result, result, integer(UINT32_MAX)});
  } else if (space == Space::kConst) {
    out_.add("cvta.const.u64", {result, result});
  }
  return result;
}

Operand SiteInputs::copy_size() {
  const Operand& size = site_.instruction->operands[*site_.size_operand()];
  const uint32_t bits = register_bits(size);
  if (bits == 0) return make("mov.u64", "b64", {size});
  if (bits > 1) return widen(size, bits);
  const Operand whole = integer(site_.copy->lane_bytes);
  return make(
      "selp.b64", "b64",
      {size.negated ? whole : integer(0), size.negated ? integer(0) : whole, name(size.name)});
}

Operand SiteInputs::element(const SnippetArg& arg) {
  OperandElements& elements = elements_[{arg.field, arg.offset}];
  if (elements.empty()) {
    elements = operand_elements(context_.code.sites, site_, arg.field, arg.offset);
  }
  const auto& [own_holder, type, position, is_type_unknown] = elements.at(arg.index);
  const uint32_t element_bits = probes::bit_width(type);
  const uint32_t bits = register_bits(own_holder);
  const Operand holder = context_.product_copies.readable(own_holder, site_.statement);
  if (arg.bits() == 32) return make("mov.b32", "b32", {holder});
  if (bits == 128) return half_of(holder, position);

  Operand result;
  if (bits != 0) {
    result = widen(holder, bits);  // The register may be wider than the element.
  } else if (holder.kind == OperandKind::kInteger) {
    result = make("mov.u64", "b64", {holder});
  } else {
    const uint32_t width = std::max(element_bits, 16U);
    const std::string size = std::to_string(width);
    const char* opcode = holder.kind == OperandKind::kFloat ? "mov.f" : "mov.u";
    result = widen(make(opcode + size, "b" + size, {holder}), width);
  }
  if (position != 0) {
    out_.add("shr.u64", {result, result, integer(int64_t{position} * element_bits)});
  }
  if (element_bits < 64 && element_bits != bits) {
    out_.add("and.b64", {result, result, integer((int64_t{1} << element_bits) - 1)});
  }
  return result;
}

}  // namespace ptxprobe::injector
