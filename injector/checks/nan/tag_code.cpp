#include "injector/checks/nan/tag_code.h"

namespace ptxprobe::injector {

using namespace ptxparse;
using abi::CheckRole;

namespace {

uint32_t nan_tag(uint32_t site) { return abi::kNanTag | site << abi::kNanSiteShift; }

}  // namespace

Operand top_bits(CodeWriter& code, const Number& number, const Operand& holder,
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

TagCode::TagCode(CodeWriter& code, ReplayValues& values, const NanFunction& function,
                 const FunctionView& view, const TagSlots& slots, Operand request, Operand frame)
    : code_(code),
      values_(values),
      function_(function),
      view_(view),
      slots_(slots),
      request_(std::move(request)),
      frame_(std::move(frame)) {
  const Operand block = code.block_in_grid();
  const Operand scratch = address(request_.name, offsetof(abi::CheckRequest, scratch));
  shard_ = code.b64("mad.wide.u32",
                    {code.b32("and.b32", {block, integer(abi::kOriginShards - 1)}),
                     integer(abi::kOriginShardBytes), code.b64("ld.local.u64", {scratch})});
  code.add("st.local.u64", {scratch, shard_});
  thread_ = code.b32("mad.lo.u32", {block, code.block_threads(), code.thread_in_block()});
  const Operand launch =
      code.b32("ld.local.u32", {address(request_.name, offsetof(abi::CheckRequest, launch))});
  launch_mark_ =
      code.b32("mad.lo.u32", {launch, unsigned_integer(0x9E3779B1), unsigned_integer(0x5BD1E995)});
  block_mark_ = code.b32("mad.lo.u32", {block, unsigned_integer(0x85EBCA6B), launch_mark_});
}

TagCode::Kinds TagCode::kinds_of(const Operand& bits, FloatType type) {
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

TagCode::Kinds TagCode::only_if(const Operand& condition, const Kinds& kinds) {
  return {code_.test("and.pred", {kinds.is_nan, condition}),
          code_.test("and.pred", {kinds.is_inf, condition})};
}

Operand TagCode::if_fitting(const Operand& tag, const Kinds& kinds) {
  if (is_zero(tag)) return tag;
  const Operand first_nan = unsigned_integer(abi::kNanTag);
  const Operand fits =
      code_.test("or.pred", {code_.test("setp.ge.and.u32", {tag, first_nan, kinds.is_nan}),
                             code_.test("setp.lt.and.u32", {tag, first_nan, kinds.is_inf})});
  return code_.b32("selp.b32", {tag, integer(0), fits});
}

Operand TagCode::if_non_finite(const Operand& tag, const Kinds& kinds) {
  return code_.b32("selp.b32",
                   {tag, integer(0), code_.test("or.pred", {kinds.is_nan, kinds.is_inf})});
}

Operand TagCode::worse(const Operand& one, const Operand& other) {
  return is_zero(one) ? other : is_zero(other) ? one : code_.b32("max.u32", {one, other});
}

Operand TagCode::recall(FlowNode web, const Kinds& kinds) {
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
              {vector_of({tag, mark}), address(frame_.name, int64_t{slot->second} * 8)});
  } else {
    return integer(0);
  }
  const Operand own_mark =
      code_.b32("add.u32", {is_shared ? launch_mark_ : block_mark_, integer(web)});
  return code_.b32("selp.b32", {tag, integer(0), code_.test("setp.eq.u32", {mark, own_mark})});
}

void TagCode::remember(FlowNode web, const Operand& tag) {
  if (is_zero(tag)) return;
  const bool is_shared = flow_.block_webs.contains(web);
  const Operand both = vector_of(
      {tag, code_.b32("add.u32", {is_shared ? launch_mark_ : block_mark_, integer(web)})});
  const Operand is_set = code_.test("setp.ne.u32", {tag, integer(0)});
  const int64_t slot = slots_.by_web.at(web);
  if (!is_shared)
    return code_.add_if(is_set, "st.local.v2.b32", {address(frame_.name, slot * 8), both});
  const Operand is_nan = code_.test("setp.ge.u32", {tag, unsigned_integer(abi::kNanTag)});
  const Operand place =
      code_.b64("add.s64", {shard_, code_.b64("selp.b64", {integer(8), integer(0), is_nan})});
  code_.add_if(is_set, "st.volatile.global.v2.b32",
               {address(place.name, abi::kSharedTagsOffset + slot * 16), both});
}

void TagCode::note_origin(uint32_t site, const Kinds& made, CodeWriter::Operands values) {
  values.resize(3, thread_);
  values.push_back(thread_);
  for (const bool is_nan : {false, true}) {
    code_.add_if(is_nan ? made.is_nan : made.is_inf, "st.global.cg.v4.b32",
                 {address(shard_.name, abi::origin_offset(site, is_nan)), vector_of(values)});
  }
}

CodeWriter::Operands TagCode::pointer_of(size_t load) {
  const std::optional<MemoryAccess> access = memory_access(*view_.instruction(load));
  const Roots roots = access ? function_.pointers.of_address(load, access->address) : Roots();
  const Root* root = roots.only();
  const auto half = [&](uint32_t offset) {
    if (root == nullptr || root->kind != Root::Kind::Parameter)
      return code_.b32("mov.b32", {integer(0)});
    return values_.input(
        {SearchInput::Kind::Parameter, root->word.offset + offset, root->word.argument, 32});
  };
  return {half(0), half(4)};
}

Operand TagCode::loaded(uint32_t site, const Kinds& kinds, const Operand& bits,
                        const Operand& address) {
  note_origin(site, kinds, {bits, code_.half(address, 0), code_.half(address, 1)});
  const Operand inf = code_.b32(
      "selp.b32", {integer(abi::kOtherInfTag | abi::kLoadedSite | site), integer(0), kinds.is_inf});
  return code_.b32("selp.b32",
                   {unsigned_integer(nan_tag(abi::kLoadedSite | site)), inf, kinds.is_nan});
}

Operand TagCode::or_fixed(const Operand& known, const Number& number, size_t statement,
                          const Operand& bits, const Kinds& kinds) {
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
  const Kinds used =
      is_zero(known) ? kinds : only_if(code_.test("setp.eq.u32", {known, integer(0)}), kinds);
  Operand tag = code_.b32("selp.b32", {unsigned_integer(inf_kind | own), known, used.is_inf});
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
  if (sources.product) {
    const Operand zero = code_.b32("mov.b32", {integer(0)});
    note_origin(own, used, {bits, zero, zero});
  } else if (sources.load) {
    const CodeWriter::Operands pointer = pointer_of(*sources.load);
    note_origin(own, used, {bits, pointer[0], pointer[1]});
  }
  return tag;
}

Operand TagCode::originate(uint32_t site, const Kinds& kinds, const Operand& input_tag,
                           const CodeWriter::Operands& inputs) {
  Kinds made = kinds;
  if (!is_zero(input_tag)) {
    made = {
        code_.test("setp.lt.and.u32", {input_tag, unsigned_integer(abi::kNanTag), kinds.is_nan}),
        code_.test("setp.eq.and.u32", {input_tag, integer(0), kinds.is_inf})};
  }
  note_origin(site, made, inputs);
  const Operand tag = if_non_finite(input_tag, kinds);
  code_.add_if(made.is_inf, "mov.b32", {tag, unsigned_integer(abi::kMadeInfTag | site)});
  code_.add_if(made.is_nan, "or.b32",
               {tag, code_.b32("and.b32", {input_tag, integer(abi::kTagSiteMask)}),
                unsigned_integer(nan_tag(site))});
  return tag;
}

void TagCode::report(const Operand& tag) {
  if (is_zero(tag)) return;
  const Operand cause =
      code_.b32("and.b32", {tag, unsigned_integer(abi::kMadeInfTag | abi::kLoadedSite)});
  code_.if_any(code_.test("setp.ne.u32", {cause, integer(0)}), [&] {
    code_.call_generated("report_nan",
                         {code_.b32("cvt.u32.u64", {request_}), code_.active_lanes(), tag});
  });
}

}  // namespace ptxprobe::injector
