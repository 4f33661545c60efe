#include "injector/checks/origin_search.h"

#include <fmt/format.h>

#include "ptxparse/names.h"

namespace ptxprobe::injector {

using namespace ptxparse;
using abi::CheckRole;

namespace {

bool is_zero(const Operand& tag) { return tag.kind == OperandKind::kInteger && tag.value == 0; }
uint32_t nan_tag(uint32_t site) { return abi::kNanTag | site << abi::kNanSiteShift; }

}  // namespace

Operand top_bits(CheckCode& code, const Number& number, const Operand& holder,
                 uint32_t holder_bits) {
  const uint32_t top = number.top % 4;
  const uint32_t mask = UINT32_MAX << (32 - 8 * std::min({number.type.bytes, top + 1, 4U}));
  if (holder_bits == 0)
    return code.b32(
        "mov.b32",
        {unsigned_integer(holder.bits() >> number.top / 4 * 32 << 8 * (3 - top) & mask)});
  Operand word = holder_bits == 64 ? code.half(holder, number.top / 4)
                 : holder_bits == 16
                     ? code.b32("cvt.u32.u16", {code.make("b16", "mov.b16", {holder})})
                     : code.b32("mov.b32", {holder});
  if (top != 3) word = code.b32("shl.b32", {word, integer(8 * (3 - top))});
  return mask == UINT32_MAX << 8 * (3 - top) ? word
                                             : code.b32("and.b32", {word, unsigned_integer(mask)});
}

OriginSearch::OriginSearch(CheckCode& code, const NanFunction& function, const Slots& slots)
    : code_(code), function_(function), slots_(slots) {
  code.hold(cold_, [&] {
    // Without this, ptxas would compute what follows on the common path, for all stretches at once.
    const Operand opaque = code.b32("and.b32", {code.b32("mov.u32", {name("%clock")}),
                                                code.context.code.state.register_of(kOpaqueZero)});
    const Operand block = code.b32("add.u32", {code.block_in_grid(), opaque});
    shard_ =
        code.b64("mad.wide.u32", {code.b32("and.b32", {block, integer(abi::kOriginShards - 1)}),
                                  integer(abi::kOriginShardBytes), code.scratch()});
    thread_ = code.b32("mad.lo.u32", {block, code.block_threads(), code.thread_in_block()});
    launch_mark_ =
        code.b32("mad.lo.u32", {code.half(code.launch(), 0), unsigned_integer(0x9E3779B1),
                                code.b32("add.u32", {opaque, unsigned_integer(0x5BD1E995)})});
    block_mark_ = code.b32("mad.lo.u32", {block, unsigned_integer(0x85EBCA6B), launch_mark_});
  });
}

// ---- Values

Operand OriginSearch::value_of(const Operand& operand, size_t statement) {
  const RegisterId id = code_.view.symbols.register_id(operand.name, statement);
  if (operand.kind != OperandKind::kName || id == kNoRegister) return operand;
  auto found = values_.find(id);
  if (found == values_.end()) {
    const std::string& type = code_.view.symbols.register_info(id).variable->type;
    const std::string bits = std::to_string(type_bits(type));
    const Operand own = code_.context.product_copies.readable(name(operand.name), statement);
    Operand copy = code_.fresh(type);
    code_.context.out.add(type == "pred" ? "mov.pred" : "mov.b" + bits, {copy, own});
    if (type != "pred") {  // Or ptxas would keep each first result, in place of computing it again.
      const Operand zero = code_.context.code.state.register_of(kOpaqueZero);
      copy = code_.make(
          type, "xor.b" + bits,
          {copy, bits == "32" ? zero : code_.make('b' + bits, "cvt.u" + bits + ".u32", {zero})});
    }
    found = values_.emplace(id, copy).first;
  }
  Operand result = operand;
  result.name = found->second.name;
  return result;
}

Operand OriginSearch::bits_of(const Number& number, size_t statement) {
  const uint32_t bits = code_.register_bits(number.holder, statement);
  if (number.node == kNoNode && bits != 0) return code_.b32("mov.b32", {integer(0)});
  const Operand value = value_of(number.holder, statement);
  if (number.type.is_float() || bits == 0) return top_bits(code_, number, value, bits);
  const char sign = number.type.format == abi::NumberFormat::Signed ? 's' : 'u';
  return code_.b32(fmt::format("cvt.{0}32.{0}{1}", sign, 8 * number.type.bytes), {value});
}

OriginSearch::Kinds OriginSearch::kinds_of(const Operand& bits, FloatType type) {
  if (type.format == abi::NumberFormat::F32) {
    return {code_.test("setp.nan.f32", {bits, bits}),
            code_.test("setp.eq.f32", {code_.b32("abs.f32", {bits}), float32(INFINITY)})};
  }
  const Operand size = code_.b32("and.b32", {bits, integer(INT32_MAX)});
  const Operand limit = integer(type.exponent_mask());
  if (type.format == abi::NumberFormat::E4M3)
    return {code_.test("setp.ge.u32", {size, limit}), code_.test("mov.pred", {integer(0)})};
  return {code_.test("setp.gt.u32", {size, limit}), code_.test("setp.eq.u32", {size, limit})};
}

void OriginSearch::repeat(size_t statement) {
  Instruction copy = *code_.view.instruction(statement);
  copy.position = {};
  forbid_fusion(copy);
  if (guard_) copy.guard = Guard{guard_->name};
  std::vector<std::pair<RegisterId, Operand>> results;
  for (size_t i = copy.operands.size(); i-- > 0;) {
    const bool is_written = operand_use(copy, i).written;
    mutate_names(copy.operands[i], [&](std::string& own, NameRole) {
      const RegisterId id = code_.view.symbols.register_id(own, statement);
      if (!is_written) {
        own = value_of(name(own), statement).name;
        return;
      }
      const std::string& type = code_.view.symbols.register_info(id).variable->type;
      const Operand result = code_.fresh(type);
      if (guard_) {
        code_.add(type == "pred" ? "mov.pred" : "mov.b" + std::to_string(type_bits(type)),
                  {result, value_of(name(own), statement)});
      }
      own = results.emplace_back(id, result).second.name;
    });
  }
  code_.add(std::move(copy));
  for (auto& [id, result] : results) values_[id] = std::move(result);
}

// ---- Tags

Operand OriginSearch::recall(FlowNode web, const Kinds& kinds) {
  const Operand tag = code_.fresh("b32");
  const Operand mark = code_.fresh("b32");
  const bool is_shared = flow_.block_webs.contains(web);
  if (is_shared) {
    const Operand place = code_.b64(
        "add.s64", {shard_, code_.b64("selp.b64", {integer(8), integer(0), kinds.is_nan})});
    code_.add("ld.volatile.global.v2.b32",
              {vector_of({tag, mark}),
               address(place.name, abi::kSharedTagsOffset + slots_.by_web.at(web) * 16)});
  } else if (const auto slot = slots_.by_web.find(web); slot != slots_.by_web.end()) {
    code_.add("ld.local.v2.b32",
              {vector_of({tag, mark}), address(slots_.frame, int64_t{slot->second} * 8)});
  } else {
    return integer(0);
  }
  const Operand own_mark =
      code_.b32("add.u32", {is_shared ? launch_mark_ : block_mark_, integer(web)});
  const Operand is_own = code_.test("setp.eq.u32", {mark, own_mark});
  const Operand is_other_kind =
      code_.test("setp.ge.xor.u32", {tag, unsigned_integer(abi::kNanTag), kinds.is_nan});
  const Operand fits = code_.test("and.pred", {is_own, code_.test("not.pred", {is_other_kind})});
  return code_.b32("selp.b32", {tag, integer(0), fits});
}

void OriginSearch::remember(FlowNode web, const Operand& tag) {
  if (is_zero(tag)) return;
  const bool is_shared = flow_.block_webs.contains(web);
  const Operand both = vector_of(
      {tag, code_.b32("add.u32", {is_shared ? launch_mark_ : block_mark_, integer(web)})});
  const Operand is_set = code_.test("setp.ne.u32", {tag, integer(0)});
  const int64_t slot = slots_.by_web.at(web);
  if (!is_shared)
    return code_.add_if(is_set, "st.local.v2.b32", {address(slots_.frame, slot * 8), both});
  const Operand is_nan = code_.test("setp.ge.u32", {tag, unsigned_integer(abi::kNanTag)});
  const Operand place =
      code_.b64("add.s64", {shard_, code_.b64("selp.b64", {integer(8), integer(0), is_nan})});
  code_.add_if(is_set, "st.volatile.global.v2.b32",
               {address(place.name, abi::kSharedTagsOffset + slot * 16), both});
}

void OriginSearch::note_origin(uint32_t site, const Kinds& made, CheckCode::Operands values) {
  values.resize(3, thread_);
  values.push_back(thread_);
  for (const bool is_nan : {false, true}) {
    code_.add_if(is_nan ? made.is_nan : made.is_inf, "st.global.cg.v4.b32",
                 {address(shard_.name, abi::origin_offset(site, is_nan)), vector_of(values)});
  }
}

Operand OriginSearch::pointer_of(size_t load) {
  const std::optional<MemoryAccess> access = memory_access(*code_.view.instruction(load));
  const Roots roots = access ? function_.pointers.of_address(load, access->address) : Roots();
  const Root* root = roots.only();
  if (root == nullptr || root->kind != Root::Kind::Parameter)
    return code_.b64("mov.b64", {integer(0)});
  const Variable& param = code_.view.function.params[root->word.argument];
  const auto half = [&](uint32_t offset) {
    return code_.b32("ld.param.b32", {address(param.name, root->word.offset + offset)});
  };
  return code_.pair(half(0), half(4));
}

Operand OriginSearch::loaded_tag(uint32_t site, const Kinds& kinds) {
  const Operand inf = code_.b32(
      "selp.b32", {integer(abi::kOtherInfTag | abi::kLoadedSite | site), integer(0), kinds.is_inf});
  return code_.b32("selp.b32",
                   {unsigned_integer(nan_tag(abi::kLoadedSite | site)), inf, kinds.is_nan});
}

Operand OriginSearch::fixed_tag(const Number& number, size_t statement, const Operand& bits,
                                const Kinds& kinds, const Operand& is_needed) {
  const FixedSources& sources = flow_.sources[number.node];
  const auto site = [&](size_t at, CheckRole role) { return function_.sites.at({at, role}); };
  std::map<uint16_t, uint32_t> constants;
  for (const auto& [top, at] : sources.constants) {
    if (is_non_finite(top, number.type)) constants[top] = site(at, CheckRole::Constant);
  }
  const auto plus_inf = static_cast<uint16_t>(number.type.exponent_mask() >> 16);
  const auto minus_inf = static_cast<uint16_t>(plus_inf | 0x8000);
  if (sources.mask) constants.try_emplace(minus_inf, site(*sources.mask, CheckRole::Constant));

  uint32_t own = 0;
  uint32_t inf_kind = abi::kOtherInfTag;
  if (sources.product) {
    own = site(*sources.product, CheckRole::Product);
    inf_kind = abi::kMadeInfTag;
  } else if (sources.load) {
    own = site(*sources.load, CheckRole::Load) | abi::kLoadedSite;
  } else if (sources.argument) {
    own = site(*sources.argument, CheckRole::Argument);
  } else if (sources.has_step) {
    own = site(statement, CheckRole::Untraced);
  } else if (!constants.empty()) {
    own = constants.begin()->second;
  }
  Kinds used{code_.test("and.pred", {kinds.is_nan, is_needed}),
             code_.test("and.pred", {kinds.is_inf, is_needed})};
  Operand tag = code_.b32("selp.b32", {unsigned_integer(inf_kind | own), integer(0), used.is_inf});
  code_.add_if(used.is_nan, "mov.b32", {tag, unsigned_integer(nan_tag(own))});
  const Operand top_half = code_.b32("shr.u32", {bits, integer(16)});
  for (const auto& [top, at] : constants) {
    const bool is_inf = (top & 0x7fff) == plus_inf;
    if (!is_inf && sources.load) continue;  // An integer such as -1 looks like a NaN.
    const Operand is_this =
        code_.test("setp.eq.and.u32", {top_half, integer(top), is_inf ? used.is_inf : used.is_nan});
    code_.add_if(is_this, "mov.b32",
                 {tag, unsigned_integer(is_inf ? abi::kOtherInfTag | at : nan_tag(at))});
  }
  if (sources.product || sources.load) {
    const Operand pointer =
        sources.product ? code_.b64("mov.b64", {integer(0)}) : pointer_of(*sources.load);
    note_origin(own, used, {bits, code_.half(pointer, 0), code_.half(pointer, 1)});
  }
  return tag;
}

Operand OriginSearch::tag_of(const Number& number, size_t statement) {
  if (number.node == kNoNode || !number.type.is_float()) return integer(0);
  const auto known = tags_.find(number.node);
  if (known != tags_.end() && known->second.is_whole) return known->second.value;
  const FixedSources& sources = flow_.sources[number.node];
  const auto is_special = [&](uint16_t top) { return is_non_finite(top, number.type); };
  if (!sources.any() && std::ranges::none_of(std::views::keys(sources.constants), is_special))
    return integer(0);

  const Operand bits = bits_of(number, statement);
  const Kinds kinds = kinds_of(bits, number.type);
  Operand tag = sources.has_step ? recall(flow_.webs[number.node], kinds) : integer(0);
  if (known != tags_.end() && !is_zero(known->second.value)) {
    const Operand& own = known->second.value;
    tag = code_.b32("selp.b32", {own, tag, code_.test("setp.ne.u32", {own, integer(0)})});
  }
  if (!is_zero(tag))
    tag = code_.b32("selp.b32",
                    {tag, integer(0), code_.test("or.pred", {kinds.is_nan, kinds.is_inf})});
  if (!is_typed_) return tag;
  const Operand is_needed = is_zero(tag) ? code_.test("mov.pred", {integer(1)})
                                         : code_.test("setp.eq.u32", {tag, integer(0)});
  const Operand fixed = fixed_tag(number, statement, bits, kinds, is_needed);
  return (tags_[number.node] = {is_zero(tag) ? fixed : code_.b32("or.b32", {tag, fixed})}).value;
}

// ---- Steps

/// The site is the origin unless an input was already of the result's kind, or worse.
Operand OriginSearch::originate(uint32_t site, const Kinds& kinds, const Operand& input_tag,
                                const CheckCode::Operands& values) {
  Kinds made = kinds;
  if (!is_zero(input_tag)) {
    made = {
        code_.test("setp.lt.and.u32", {input_tag, unsigned_integer(abi::kNanTag), kinds.is_nan}),
        code_.test("setp.eq.and.u32", {input_tag, integer(0), kinds.is_inf})};
  }
  note_origin(site, made, values);
  const Operand tag = code_.b32(
      "selp.b32", {input_tag, integer(0), code_.test("or.pred", {kinds.is_nan, kinds.is_inf})});
  code_.add_if(made.is_inf, "mov.b32", {tag, unsigned_integer(abi::kMadeInfTag | site)});
  code_.add_if(made.is_nan, "or.b32",
               {tag, code_.b32("and.b32", {input_tag, integer(abi::kTagSiteMask)}),
                unsigned_integer(nan_tag(site))});
  return tag;
}

Operand OriginSearch::sum_in_memory(const FlowStep& step, size_t statement) {
  const Instruction& instruction = *code_.view.instruction(statement);
  const MemoryAccess access = memory_access(instruction).value();
  const Number& number = step.inputs[0];
  const std::vector<Operand> holders = holders_of(instruction.operands[access.value.value()]);
  const int64_t index = std::ranges::find(holders, number.holder) - holders.begin();
  const uint32_t bytes = access.bytes / access.count;
  const std::string type = 'b' + std::to_string(8 * bytes);
  const std::string space =
      access.space == Space::kGeneric ? "" : '.' + std::string(to_string(access.space));
  const Operand sum = code_.make(type, "mov." + type, {integer(0)});
  code_.add_if(guard_ ? std::optional(Guard{guard_->name}) : std::nullopt,
               "ld.volatile" + space + '.' + type,
               {sum, address(address_.name, index % access.count * bytes)});
  return top_bits(code_, number, sum, 8 * bytes);
}

Operand OriginSearch::run(const FlowStep& step, size_t statement, const CheckCode::Operands& tags,
                          const CheckCode::Operands& inputs) {
  using Kind = FlowStep::Kind;
  Operand tag = integer(0);
  for (const Operand& own : tags) {
    if (!is_zero(own)) tag = is_zero(tag) ? own : code_.b32("max.u32", {tag, own});
  }
  if (step.kind == Kind::Send || step.kind == Kind::Escape) return tag;
  if (step.kind == Kind::Select) tag = code_.b32("selp.b32", {tags[0], tags[1], selector_.value()});
  if (step.kind == Kind::Select && step.site == 0) return tag;

  const bool is_sum = step.kind == Kind::Atomic;
  const Operand bits = is_sum ? sum_in_memory(step, statement) : bits_of(step.result, statement);
  Kinds kinds = kinds_of(bits, is_sum ? step.inputs[0].type : step.result.type);
  if (is_sum) {  // A NaN there was stored, or is reported with its Inf.
    kinds = {code_.test("mov.pred", {integer(0)}),
             code_.test("setp.eq.and.u32", {tag, integer(0), kinds.is_inf})};
    tag = integer(0);
  }
  if (guard_)
    kinds = {code_.test("and.pred", {kinds.is_nan, *guard_}),
             code_.test("and.pred", {kinds.is_inf, *guard_})};
  if (step.kind == Kind::Pass)
    return code_.b32("selp.b32",
                     {tag, integer(0), code_.test("or.pred", {kinds.is_nan, kinds.is_inf})});
  if (step.kind != Kind::Load) return originate(step.site, kinds, tag, inputs);
  note_origin(step.site, kinds, {bits, code_.half(address_, 0), code_.half(address_, 1)});
  return loaded_tag(step.site, kinds);
}

void OriginSearch::report(const Operand& tag) {
  if (is_zero(tag)) return;
  const Operand cause =
      code_.b32("and.b32", {tag, unsigned_integer(abi::kMadeInfTag | abi::kLoadedSite)});
  code_.if_any(code_.test("setp.ne.u32", {cause, integer(0)}), [&] {
    code_.prepare_request({}, shard_);
    code_.call("report_nan", {code_.active_lanes(), tag});
  });
}

void OriginSearch::before(size_t statement, bool is_repeated) {
  using Kind = FlowStep::Kind;
  const Instruction& instruction = *code_.view.instruction(statement);
  const auto [first, last] = flow_.steps.equal_range(statement);
  inputs_.clear();
  guard_.reset();
  if (first == last && !is_repeated) return;
  const auto needs_address = [](const auto& entry) {
    return entry.second.kind == Kind::Load || entry.second.kind == Kind::Atomic;
  };
  if (std::any_of(first, last, needs_address))
    address_ = code_.address_of(statement, memory_access(instruction).value().address);
  code_.hold(cold_, [&] {
    if (instruction.guard) {
      guard_ = value_of(name(instruction.guard->predicate), statement);
      if (instruction.guard->negated) guard_ = code_.test("not.pred", {*guard_});
    }
    for (auto entry = first; entry != last; ++entry) {
      const FlowStep& step = entry->second;
      auto& [tags, values] = inputs_[&step];
      is_typed_ = step.is_typed;
      for (const Number& input : step.inputs) {
        const bool is_constant = input.node == kNoNode || !flow_.sources[input.node].any();
        const auto mask = function_.sites.find({statement, CheckRole::Constant});
        // A function that adds an infinity, or selects it, makes one. A mask is -inf.
        const bool is_mask = step.site == 0 || step.kind != Kind::Select;
        if (!is_constant || (input.node != kNoNode && is_mask && step.kind != Kind::Make)) {
          tags.push_back(tag_of(input, statement));
        } else if (is_mask && mask != function_.sites.end()) {
          const Operand is_minus_inf = code_.test(
              "setp.eq.u32",
              {bits_of(input, statement), unsigned_integer(input.type.exponent_mask() | 1U << 31)});
          tags.push_back(code_.b32(
              "selp.b32", {integer(abi::kOtherInfTag | mask->second), integer(0), is_minus_inf}));
        } else {
          tags.push_back(integer(0));
        }
        if (step.kind == Kind::Make || step.kind == Kind::Atomic)
          values.push_back(bits_of(input, statement));
      }
      if (step.kind == Kind::Select) selector_ = value_of(instruction.operands[3], statement);
    }
    if (is_repeated) repeat(statement);
  });
}

void OriginSearch::forget_results(size_t statement, bool is_repeated) {
  const Instruction& instruction = *code_.view.instruction(statement);
  for (const RegisterId id : RegisterUses(code_.view.symbols, instruction, statement).written) {
    if (!is_repeated) values_.erase(id);
    const FlowNode first = flow_.first_nodes[id];
    if (first == kNoNode) continue;
    const FlowNode end = first + type_bits(code_.view.symbols.register_info(id).variable->type) / 8;
    for (auto own = tags_.lower_bound(first); own != tags_.end() && own->first < end;) {
      if (!guard_) {
        own = tags_.erase(own);
        continue;
      }
      own->second = {code_.b32("selp.b32", {integer(0), own->second.value, *guard_}), false};
      ++own;
    }
  }
}

void OriginSearch::after(size_t statement, bool is_repeated,
                         const std::function<bool(const FlowStep&)>& outlives) {
  code_.hold(cold_, [&] {
    std::map<FlowNode, std::vector<std::optional<Tag>>> passed;
    for (auto [entry, last] = flow_.edges.equal_range(statement); is_repeated && entry != last;
         ++entry) {
      const auto known = tags_.find(entry->second.from);
      if (!entry->second.is_cut)
        passed[entry->second.to].push_back(known != tags_.end() ? std::optional(known->second)
                                                                : std::nullopt);
    }
    forget_results(statement, is_repeated);
    const auto assign = [&](FlowNode node, Tag tag) {
      const auto old = tags_.find(node);
      if (guard_) {
        const Operand other = old != tags_.end() ? old->second.value : integer(0);
        tag = {code_.b32("selp.b32", {tag.value, other, *guard_}), false};
      }
      tags_[node] = tag;
    };
    for (const auto& [node, tags] : passed) {
      std::optional<Tag> merged;
      for (const std::optional<Tag>& own : tags) {
        if (own) merged = merged ? Tag{code_.b32("max.u32", {merged->value, own->value})} : own;
      }
      if (merged) assign(node, {merged->value, merged->is_whole && tags.size() == 1});
    }
    Operand escaping = integer(0);
    for (auto [entry, last] = flow_.steps.equal_range(statement); entry != last; ++entry) {
      const FlowStep& step = entry->second;
      Operand tag = run(step, statement, inputs_[&step].first, inputs_[&step].second);
      if (guard_ && !is_zero(tag)) tag = code_.b32("selp.b32", {tag, integer(0), *guard_});
      if (step.result.node == kNoNode) {
        escaping = is_zero(escaping) ? tag : code_.b32("max.u32", {escaping, tag});
        continue;
      }
      if (step.result.type.bytes != 0) assign(step.result.node, {tag});
      if (outlives(step)) remember(flow_.webs[step.result.node], tag);
    }
    report(escaping);
  });
}

}  // namespace ptxprobe::injector
