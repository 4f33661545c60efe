#include "injector/checks/nan/origin_search.h"

#include <fmt/format.h>

#include "injector/checks/nan/tag_code.h"

namespace ptxprobe::injector {
namespace {

using namespace ptxparse;

class SearchWriter {
 public:
  using Kind = FlowStep::Kind;
  using Operands = CodeWriter::Operands;

  SearchWriter(const Replay& replay, const std::vector<Stretch>& stretches,
               const NanFunction& function, const TagSlots& slots, const CheckCode& caller)
      : replay_(replay),
        stretches_(stretches),
        function_(function),
        view_(caller.view),
        out_(caller.context.code.sites.slice().fresh_stem),
        values_(code_, view_, frame_, slots.frame_bytes),
        tags_(code_, values_, function, view_, slots, request_, frame_) {}

  OriginSearch write() && {
    const Stretch& searching = stretches_[replay_.pieces.back().stretch];
    const Operand lanes = code_.active_lanes();
    find_outside_nodes();
    for (const RegisterId id : replay_.inputs) {
      values_.take({SearchInput::Kind::Register, stretches_[searching.checkpoint].begin, id,
                    bits_of_register(view_, id)});
      clear_tags(id);
    }
    code_.add("bra", {label_of(replay_.first)});
    for (const Replay::Piece& piece : replay_.pieces) {
      code_.add(make_label(label_of(piece.stretch).name));
      whole_.clear();
      // Lanes pass tags to one another in the last piece.
      if (piece.next.empty() && replay_.pieces.size() > 1) code_.add("bar.warp.sync", {lanes});
      for (const Replay::Statement& statement : piece.statements) run(statement);
      if (piece.next.size() > 1)
        code_.add_if(values_.guard_of(stretches_[piece.stretch].branch.value()).value(), "bra",
                     {label_of(piece.next.front())});
      if (!piece.next.empty()) code_.add("bra", {label_of(piece.next.back())});
    }
    is_typed_ = true;
    for (const Carried& own : searching.carried)
      tags_.remember(own.web,
                     own.call ? tag_of(own.number, *own.call) : register_of(own.number.node));
    code_.add("ret", {});
    return {{.is_definition = true,
             .params = {make_register("b64", request_.name), make_register("b64", frame_.name)},
             .body = out_.finish()},
            std::move(values_.offsets),
            values_.frame_bytes};
  }

 private:
  Operand label_of(StretchId id) const { return name(out_.fresh_name('S' + std::to_string(id))); }

  /// Those whose tags may be in memory: their numbers were made before the replay, or elsewhere.
  void find_outside_nodes() {
    std::map<FlowNode, std::vector<FlowNode>> targets;
    std::vector<FlowNode> taken;
    const auto take = [&](RegisterId id) {
      std::ranges::copy(flow_.nodes_of(id), std::back_inserter(taken));
    };
    std::ranges::for_each(replay_.inputs, take);
    for (const Replay::Piece& piece : replay_.pieces) {
      for (const Replay::Statement& own : piece.statements) {
        if (own.how == Replayed::Kept) std::ranges::for_each(own.results, take);
        for (const FloatFlow::Edge& edge : FloatFlow::at(flow_.edges, own.at)) {
          if (!edge.is_cut) targets[edge.from].push_back(edge.to);
        }
      }
    }
    outside_ = reachable(taken, [&](FlowNode node) { return targets[node]; });
  }

  /// The tag that a step of this replay gave the node's number; else 0.
  Operand register_of(FlowNode node) {
    if (!flow_.traced[node]) return integer(0);
    const auto [entry, is_new] = registers_.try_emplace(node);
    if (is_new) entry->second = code_.fresh("b32");
    return entry->second;
  }

  void assign(FlowNode node, const Operand& tag) {
    if (!flow_.traced[node]) return;
    code_.add_if(write_guard_, "mov.b32", {register_of(node), tag});
  }

  void clear_tags(RegisterId id) {
    for (const FlowNode node : flow_.nodes_of(id)) assign(node, integer(0));
  }

  Operand bits_of(const Number& number) {
    if (number.node == kNoNode) {
      return number.holder.kind == OperandKind::kName ? code_.b32("mov.b32", {integer(0)})
                                                      : top_bits(code_, number, number.holder, 0);
    }
    const RegisterId id = flow_.registers[number.node];
    if (number.type.is_float())
      return top_bits(code_, number, values_.of(id), bits_of_register(view_, id));
    const char sign = number.type.format == abi::NumberFormat::Signed ? 's' : 'u';
    return code_.b32(fmt::format("cvt.{0}32.{0}{1}", sign, 8 * number.type.bytes),
                     {values_.of(id)});
  }

  /// With `real`, the bits that the program has, the tag fits those even if the replay differs.
  Operand tag_of(const Number& number, size_t statement, const std::optional<Operand>& real = {}) {
    if (number.node == kNoNode || !number.type.is_float()) return integer(0);
    const auto whole = whole_.find(number.node);
    if (whole != whole_.end() && !real) return whole->second;
    const FixedSources& sources = flow_.sources[number.node];
    const auto is_special = [&](uint16_t top) { return is_non_finite(top, number.type); };
    const bool has_constant = std::ranges::any_of(std::views::keys(sources.constants), is_special);
    if (!sources.any() && !has_constant) return integer(0);

    const Operand bits = real ? *real : bits_of(number);
    const TagCode::Kinds kinds = tags_.kinds_of(bits, number.type);
    Operand tag = register_of(number.node);
    const bool is_outside = sources.has_step && outside_.contains(number.node);
    if (is_outside) {
      tag = code_.b32("selp.b32", {tag, tags_.recall(flow_.webs[number.node], kinds),
                                   code_.test("setp.ne.u32", {tag, integer(0)})});
    }
    tag = tags_.if_fitting(tag, kinds);
    if (!is_typed_) return tag;
    if (real || is_outside || has_constant || sources.load || sources.argument || sources.product)
      tag = tags_.or_fixed(tag, number, statement, bits, kinds);
    if (!real) whole_[number.node] = tag;
    return tag;
  }

  Operand input_tag(const FlowStep& step, const Number& input, size_t at) {
    is_typed_ = step.is_typed;
    if (step.kind == Kind::Escape) {
      const RegisterId id = flow_.registers[input.node];
      const uint32_t bits = bits_of_register(view_, id);
      return tag_of(
          input, at,
          top_bits(code_, input, values_.input({SearchInput::Kind::Register, at, id, bits}), bits));
    }
    const bool is_constant = input.node == kNoNode || !flow_.sources[input.node].any();
    // A function that adds an infinity, or selects it, makes one. A mask is -inf.
    const bool is_mask = step.site == 0 || step.kind != Kind::Select;
    if (!is_constant || (input.node != kNoNode && is_mask && step.kind != Kind::Make))
      return tag_of(input, at);
    const auto mask = function_.sites.find({at, abi::CheckRole::Constant});
    if (!is_mask || mask == function_.sites.end()) return integer(0);
    const Operand is_minus_inf = code_.test(
        "setp.eq.u32", {bits_of(input), unsigned_integer(input.type.exponent_mask() | 1U << 31)});
    return code_.b32("selp.b32",
                     {integer(abi::kOtherInfTag | mask->second), integer(0), is_minus_inf});
  }

  /// A step, with what it needs from before its statement.
  struct Begun {
    const FlowStep& step;
    Operand tag = integer(0);  ///< Of its inputs.
    Operands inputs;
    Operand address;
  };

  Begun begin(const FlowStep& step, const Replay::Statement& statement) {
    Begun begun{step};
    Operands tags;
    for (const Number& input : step.inputs) {
      tags.push_back(input_tag(step, input, statement.at));
      if (step.kind == Kind::Make || step.kind == Kind::Atomic)
        begun.inputs.push_back(bits_of(input));
    }
    if (step.kind == Kind::Load || step.kind == Kind::Atomic)
      begun.address = values_.address_of(statement);
    if (step.kind == Kind::Select) {
      const Operand selector =
          values_.of(view_.instruction(statement.at)->operands[3], statement.at);
      tags = {code_.b32("selp.b32", {tags[0], tags[1], selector})};
    }
    for (const Operand& tag : tags) begun.tag = tags_.worse(begun.tag, tag);
    return begun;
  }

  Operand sum_in_memory(const Begun& atomic, size_t statement) {
    const Instruction& instruction = *view_.instruction(statement);
    const MemoryAccess access = memory_access(instruction).value();
    const Number& number = atomic.step.inputs[0];
    const Operands holders = holders_of(instruction.operands[access.value.value()]);
    const int64_t index = std::ranges::find(holders, number.holder) - holders.begin();
    const uint32_t bytes = access.bytes / access.count;
    const std::string type = plain_type(8 * bytes);
    const std::string space =
        access.space == Space::kGeneric ? "" : '.' + std::string(to_string(access.space));
    const Operand sum = code_.make(type, "mov." + type, {integer(0)});
    code_.add_if(write_guard_, "ld.volatile" + space + '.' + type,
                 {sum, address(atomic.address.name, index % access.count * bytes)});
    return top_bits(code_, number, sum, 8 * bytes);
  }

  /// Gives the tag of the step's result.
  Operand finish(const Begun& begun, size_t statement) {
    const FlowStep& step = begun.step;
    if (step.kind == Kind::Send || step.kind == Kind::Escape ||
        (step.kind == Kind::Select && step.site == 0))
      return begun.tag;
    const bool is_sum = step.kind == Kind::Atomic;
    const Operand bits = is_sum ? sum_in_memory(begun, statement) : bits_of(step.result);
    TagCode::Kinds kinds = tags_.kinds_of(bits, is_sum ? step.inputs[0].type : step.result.type);
    if (is_sum) {  // A NaN there was stored, or is reported with its Inf.
      kinds = {code_.test("mov.pred", {integer(0)}),
               code_.test("setp.eq.and.u32", {begun.tag, integer(0), kinds.is_inf})};
    }
    if (guard_) kinds = tags_.only_if(*guard_, kinds);
    if (step.kind == Kind::Pass) return tags_.if_non_finite(begun.tag, kinds);
    if (step.kind == Kind::Load) return tags_.loaded(step.site, kinds, bits, begun.address);
    return tags_.originate(step.site, kinds, is_sum ? integer(0) : begun.tag, begun.inputs);
  }

  /// The tags that the statement moves, by their new nodes.
  std::map<FlowNode, Operand> moved_tags(size_t at) {
    const Instruction& instruction = *view_.instruction(at);
    std::map<FlowNode, Operand> moved;
    for (const FloatFlow::Edge& edge : FloatFlow::at(flow_.edges, at)) {
      if (edge.is_cut || !flow_.traced[edge.to] || !flow_.traced[edge.from]) continue;
      Operand tag = code_.b32("mov.b32", {register_of(edge.from)});
      if (instruction.opcode == "selp" && instruction.operands[1] != instruction.operands[2]) {
        const bool is_first = view_.symbols.register_id(instruction.operands[1].name, at) ==
                              flow_.registers[edge.from];
        tag = code_.b32("selp.b32", {is_first ? tag : integer(0), is_first ? integer(0) : tag,
                                     values_.of(instruction.operands[3], at)});
      }
      Operand& all = moved.try_emplace(edge.to, integer(0)).first->second;
      all = tags_.worse(all, tag);
    }
    return moved;
  }

  /// The same for those in `whole_`, if the statement moves each number as it is.
  std::map<FlowNode, Operand> moved_whole_tags(size_t at) const {
    std::map<FlowNode, Operand> moved;
    if (write_guard_ ||
        is_one_of(*view_.instruction(at), {"selp", "slct", "and", "or", "xor", "lop3"}))
      return moved;
    for (const FloatFlow::Edge& edge : FloatFlow::at(flow_.edges, at)) {
      const auto whole = whole_.find(edge.from);
      if (whole != whole_.end() && !edge.is_cut) moved.emplace(edge.to, whole->second);
    }
    return moved;
  }

  void run(const Replay::Statement& statement) {
    const size_t at = statement.at;
    guard_ = values_.guard_of(at);
    write_guard_.reset();
    if (guard_ && may_keep_old_values(*view_.instruction(at))) write_guard_ = Guard{guard_->name};
    std::vector<Begun> steps;
    for (const FlowStep& step : FloatFlow::at(flow_.steps, at)) {
      const bool is_needed =
          step.result.type.bytes == 0
              ? statement.is_output
              : std::ranges::count(statement.results, flow_.registers[step.result.node]) != 0;
      if (is_needed) steps.push_back(begin(step, statement));
    }
    std::map<FlowNode, Operand> moved;
    std::map<FlowNode, Operand> whole;
    if (statement.how == Replayed::Computed) {
      moved = moved_tags(at);
      whole = moved_whole_tags(at);
    }
    values_.run(statement, write_guard_);
    for (const RegisterId id : RegisterUses(view_.symbols, *view_.instruction(at), at).written) {
      for (const FlowNode node : flow_.nodes_of(id)) whole_.erase(node);
    }
    for (const RegisterId id : statement.results) {
      for (const FlowNode node : flow_.nodes_of(id)) {
        whole_.erase(node);
        assign(node, moved.contains(node) ? moved[node] : integer(0));
      }
    }
    whole_.merge(whole);

    Operand escaping = integer(0);
    for (const Begun& begun : steps) {
      const Number& result = begun.step.result;
      Operand tag = finish(begun, at);
      if (guard_ && !TagCode::is_zero(tag)) tag = code_.b32("selp.b32", {tag, integer(0), *guard_});
      if (result.type.bytes != 0) assign(result.node, tag);
      if (result.type.bytes != 0 && !write_guard_) whole_[result.node] = tag;
      if (result.node == kNoNode) {
        escaping = tags_.worse(escaping, tag);
      } else if (statement.is_output && flow_.is_output(begun.step)) {
        tags_.remember(flow_.webs[result.node], tag);
      }
    }
    tags_.report(escaping);
  }

  const Replay& replay_;
  const std::vector<Stretch>& stretches_;
  const NanFunction& function_;
  const FloatFlow& flow_ = function_.flow;
  const FunctionView& view_;
  BodyBuilder out_;
  CodeWriter code_{out_};
  const Operand request_ = name("%request");
  const Operand frame_ = name("%frame");
  ReplayValues values_;
  TagCode tags_;
  std::set<FlowNode> outside_;
  std::map<FlowNode, Operand> registers_;
  /// The tags that need no look at memory or at fixed sources. It holds within one piece.
  std::map<FlowNode, Operand> whole_;
  // Of the statement in hand:
  std::optional<Operand> guard_;
  std::optional<Guard> write_guard_;  ///< The same, unless its results don't matter where it fails.
  bool is_typed_ = true;
};

}  // namespace

OriginSearch write_origin_search(const Replay& replay, const std::vector<Stretch>& stretches,
                                 const NanFunction& function, const TagSlots& slots,
                                 const CheckCode& caller) {
  return SearchWriter(replay, stretches, function, slots, caller).write();
}

}  // namespace ptxprobe::injector
