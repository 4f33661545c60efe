// The check `nan`. A NaN or an Inf matters only if it survives, so the code is cut into stretches
// of arithmetic, and only what is stored or outlives its stretch is tested. The search for the
// origin (origin_search.h) runs only where that test fails:
//
//   mul.f32 t, a, b;            mul.f32 t, a, b;
//   ex2.f32 u, t;          =>   ex2.f32 u, t;
//   st.global.f32 [p], u;       st.global.f32 [p], u;
//                               if (any lane's u is not finite) { t and u again, with their tags }
//
// The cost is that a stretch's inputs stay in registers until it ends, which bounds its length.
#include <deque>

#include "injector/checks/origin_search.h"
#include "ptxparse/names.h"

namespace ptxprobe::injector {
namespace {

using namespace ptxparse;
using abi::CheckRole;
using FlowKind = FlowStep::Kind;

/// Of 32-bit registers that stay live only for the search.
constexpr uint32_t kMostKeptRegisters = 14;
constexpr uint32_t kPredicateWeight = 4;
constexpr uint32_t kMostSteps = 96;
/// 1 KiB of stack is there in any case.
constexpr uint32_t kMostLocalTags = 112;

struct Stretch {
  size_t begin = 0;
  size_t end = 0;
};

/// Cuts a function into stretches, and decides which tags outlive theirs.
class Stretches {
 public:
  Stretches(const CheckCode& code, const FloatFlow& flow)
      : code_(code), view_(code.view), flow_(flow) {
    find_needed_registers();
    for (const BasicBlock& block : view_.cfg.blocks()) cut(block);
    for (const auto& [at, step] : flow.steps) {
      for (const Number& input : step.inputs) {
        if (input.node != kNoNode) readers_[flow.webs[input.node]].push_back(at);
      }
    }
  }

  std::vector<Stretch> all;
  std::set<size_t> repeated;  ///< The statements that the search computes again.

  bool outlives(const FlowStep& step, size_t at) const {
    if (step.result.node == kNoNode) return false;
    const FlowNode web = flow_.webs[step.result.node];
    if (flow_.block_webs.contains(web)) return true;
    const auto readers = readers_.find(web);
    if (readers == readers_.end()) return false;
    const bool may_be_skipped =
        view_.instruction(at)->guard && view_.loops.depth(view_.cfg.block_of(at)) != 0;
    const auto own = std::ranges::upper_bound(all, at, {}, &Stretch::end);
    return may_be_skipped || readers->second.front() <= at || readers->second.back() >= own->end;
  }

  /// Webs whose uses don't overlap share a slot.
  std::map<FlowNode, uint32_t> choose_slots() const {
    std::map<FlowNode, Stretch> spans;
    std::map<FlowNode, uint32_t> slots;
    for (const FlowNode web : flow_.block_webs) {
      const uint32_t others = abi::kSharedTags - FloatFlow::kFirstRegister;
      slots.emplace(web, web < FloatFlow::kFirstRegister
                             ? web
                             : FloatFlow::kFirstRegister + slots.size() % others);
    }
    for (const auto& [at, step] : flow_.steps) {
      if (!outlives(step, at) || slots.contains(flow_.webs[step.result.node])) continue;
      const std::vector<size_t>& readers = readers_.at(flow_.webs[step.result.node]);
      Stretch& span =
          spans.try_emplace(flow_.webs[step.result.node], Stretch{at, at}).first->second;
      span = {std::min(span.begin, readers.front()), std::max(at, readers.back())};
      if (readers.front() > at && view_.cfg.block_of(at) == view_.cfg.block_of(span.end)) continue;
      for (const size_t end : {span.begin, span.end}) span = with_loops(span, end);
    }
    std::vector<std::pair<FlowNode, Stretch>> in_order(spans.begin(), spans.end());
    std::ranges::sort(in_order, {},
                      [](const auto& entry) { return std::pair(entry.second.begin, entry.first); });
    std::vector<size_t> ends;
    for (const auto& [web, span] : in_order) {
      auto free = std::ranges::min_element(ends);
      if (ends.size() < kMostLocalTags && (ends.empty() || *free >= span.begin))
        free = ends.insert(ends.end(), 0);
      *free = std::max(*free, span.end);
      slots[web] = free - ends.begin();
    }
    return slots;
  }

 private:
  Stretch with_loops(Stretch span, size_t at) const {
    for (auto loop = view_.loops.loop_of(view_.cfg.block_of(at)); loop;
         loop = view_.loops.loops()[*loop].parent) {
      const std::vector<BlockId>& blocks = view_.loops.loops()[*loop].blocks;
      span = {std::min(span.begin, view_.cfg.block(blocks.front()).begin),
              std::max(span.end, view_.cfg.block(blocks.back()).end)};
    }
    return span;
  }

  RegisterId register_of(FlowNode node) const {
    const auto after = registers_.upper_bound(node);
    return after == registers_.begin() ? kNoRegister : std::prev(after)->second;
  }

  /// Those on the way to a step's input.
  void find_needed_registers() {
    for (RegisterId id = 0; id < flow_.first_nodes.size(); ++id) {
      if (flow_.first_nodes[id] != kNoNode) registers_[flow_.first_nodes[id]] = id;
    }
    std::map<FlowNode, std::vector<FlowNode>> sources;
    for (const auto& [at, edge] : flow_.edges) {
      if (!edge.is_cut && !flow_.block_webs.contains(edge.from))
        sources[edge.to].push_back(edge.from);
    }
    std::vector<FlowNode> inputs;
    for (const auto& [at, step] : flow_.steps) {
      for (const Number& input : step.inputs) {
        if (input.node != kNoNode && flow_.sources[input.node].any()) inputs.push_back(input.node);
      }
    }
    for (const FlowNode node : reachable(inputs, [&](FlowNode own) { return sources[own]; })) {
      if (flow_.sources[node].any()) is_needed_.insert(register_of(node));
    }
  }

  bool can_repeat(const Instruction& instruction, size_t at) const {
    bool has_only_registers = !writes_carry(instruction);
    for_each_name(instruction, [&](const std::string& own, NameRole) {
      const RegisterId id = view_.symbols.register_id(own, at);
      has_only_registers &=
          id != kNoRegister && (flow_.first_nodes[id] != kNoNode || bits_of(id) == 1);
    });
    return has_only_registers &&
           is_one_of(instruction,
                     {"add",      "sub", "mul",  "fma",  "mad",  "div",  "rcp",  "sqrt", "rsqrt",
                      "ex2",      "lg2", "sin",  "cos",  "tanh", "min",  "max",  "neg",  "abs",
                      "copysign", "cvt", "mov",  "selp", "slct", "setp", "set",  "and",  "or",
                      "xor",      "not", "lop3", "shl",  "shr",  "shf",  "prmt", "bfe",  "bfi"});
  }

  uint32_t bits_of(RegisterId id) const {
    return type_bits(view_.symbols.register_info(id).variable->type);
  }

  /// Other threads and functions may read tags once it has run.
  static bool ends_stretch(const Instruction& instruction) {
    return is_terminator(instruction) || is_call(instruction) ||
           is_one_of(instruction,
                     {"bar", "barrier", "mbarrier", "fence", "membar", "wgmma", "setmaxnreg"});
  }

  void cut(const BasicBlock& block) {
    std::set<RegisterId> computed;
    std::set<RegisterId> kept;
    uint32_t weight = 0;
    uint32_t steps = 0;
    size_t begin = block.begin;
    bool is_due = false;
    const auto end_at = [&](size_t point) {
      if (point > begin) all.push_back({std::exchange(begin, point), point});
      computed.clear();
      kept.clear();
      weight = steps = 0;
      is_due = false;
    };
    for (size_t at = block.begin; at < block.end; ++at) {
      const Instruction* instruction = view_.instruction(at);
      is_due |= instruction != nullptr && (ends_stretch(*instruction) || starts_call(*instruction));
      if (is_due && code_.fast_point(at) == at) end_at(at);
      if (instruction == nullptr) continue;
      const RegisterUses uses(view_.symbols, *instruction, at);
      const auto is_in = [](const std::set<RegisterId>& set) {
        return [&](RegisterId id) { return set.contains(id); };
      };
      const bool has_step = flow_.steps.contains(at);
      const bool is_repeated =
          can_repeat(*instruction, at) &&
          (has_step || std::ranges::any_of(uses.written, is_in(is_needed_)) ||
           std::ranges::any_of(uses.read, is_in(computed)) ||
           (instruction->opcode == "setp" && std::ranges::any_of(uses.read, is_in(is_needed_))));
      for (const RegisterId id : uses.read) {
        if ((is_repeated || has_step) && !computed.contains(id) &&
            (is_repeated || is_needed_.contains(id) || bits_of(id) == 1))
          kept.insert(id);
        const bool dies =
            !view_.liveness().is_live_after(id, at) || std::ranges::count(uses.written, id) != 0;
        if (dies && kept.erase(id) != 0)
          weight += bits_of(id) == 1 ? kPredicateWeight : (bits_of(id) + 31) / 32;
      }
      if (has_step && flow_.steps.find(at)->second.kind == FlowKind::Load) weight += 2;
      for (const RegisterId id : uses.written) {
        if (is_repeated)
          computed.insert(id);
        else
          computed.erase(id);
      }
      if (is_repeated) repeated.insert(at);
      steps += flow_.steps.count(at);
      is_due |= weight > kMostKeptRegisters || steps >= kMostSteps;
    }
    end_at(block.end);
  }

  /// The arguments of a call are tested before it, and no branch may come among them.
  static bool starts_call(const Instruction& instruction) {
    return instruction.opcode == "st" && instruction.has("param");
  }

  const CheckCode& code_;
  const FunctionView& view_;
  const FloatFlow& flow_;
  std::map<FlowNode, RegisterId> registers_;  ///< By their first nodes.
  std::set<RegisterId> is_needed_;
  std::map<FlowNode, std::vector<size_t>> readers_;  ///< By web, in order.
};

class NanCode : public FunctionCheck {
 public:
  NanCode(const NanFunction& function, CheckCode& code)
      : function_(function),
        code_(code),
        stretches_(code, function.flow),
        slots_{code.context.out.fresh_name("tags"), stretches_.choose_slots()} {}

  void enter() override {
    uint32_t count = 0;
    for (const auto& [web, slot] : slots_.by_web) {
      if (!function_.flow.block_webs.contains(web)) count = std::max(count, slot + 1);
    }
    if (count != 0)
      code_.context.out.declare(make_bytes(Space::kLocal, slots_.frame, uint64_t{count} * 8, 8));
  }

  void before(size_t point) override {
    if (next_ != stretches_.all.end() && next_->end == point) end_stretch();
    if (next_ != stretches_.all.end() && next_->begin == point) begin_stretch();
    if (!search_ || code_.view.instruction(point) == nullptr) return;
    search_->before(point, stretches_.repeated.contains(point));
    for (auto [entry, last] = function_.flow.steps.equal_range(point); entry != last; ++entry) {
      if (entry->second.result.type.bytes == 0)
        add_test(entry->second, entry->second.inputs[0], point);
    }
  }

  void after(size_t statement) override {
    if (!search_ || code_.view.instruction(statement) == nullptr) return;
    const auto outlives = [&](const FlowStep& step) {
      return stretches_.outlives(step, statement);
    };
    search_->after(statement, stretches_.repeated.contains(statement), outlives);
    for (auto [entry, last] = function_.flow.steps.equal_range(statement); entry != last; ++entry) {
      const FlowStep& step = entry->second;
      if (step.result.type.bytes != 0 && outlives(step)) add_test(step, step.result, statement);
    }
  }

 private:
  void begin_stretch() {
    const auto is_tested = [&](const auto& entry) {
      return entry.second.result.node == kNoNode || stretches_.outlives(entry.second, entry.first);
    };
    const auto& steps = function_.flow.steps;
    if (std::none_of(steps.lower_bound(next_->begin), steps.lower_bound(next_->end), is_tested))
      return;
    search_.emplace(code_, function_, slots_);
    fails_ = code_.test("mov.pred", {integer(0)});
    signs_.clear();
  }

  void end_stretch() {
    ++next_;
    if (!search_) return;
    flush_packed();
    for (const auto& [mask, signs] : signs_)
      code_.add("setp.ne.or.u32", {fails_, code_.b32("and.b32", {signs, unsigned_integer(mask)}),
                                   integer(0), fails_});
    code_.if_any(fails_, [&] {
      for (Statement& statement : search_->take_code()) code_.add(std::move(statement));
    });
    search_.reset();
  }

  void add_test(const FlowStep& step, const Number& number, size_t at) {
    const std::optional<Guard>& guard = code_.view.instruction(at)->guard;
    const uint32_t bits = code_.register_bits(number.holder, at);
    const Operand holder = code_.context.product_copies.readable(number.holder, at);
    if (step.kind == FlowKind::Atomic) {
      // A sum can overflow only if this is at least half of the last place of the largest number.
      const bool is_half = number.type.format == abi::NumberFormat::F16;
      const Operand size =
          code_.b32("and.b32", {top_bits(code_, number, holder, bits), integer(INT32_MAX)});
      return code_.add_if(guard, "setp.ge.or.u32",
                          {fails_, size, integer(is_half ? 0x4c000000 : 0x73000000), fails_});
    }
    const bool is_single = number.type.format == abi::NumberFormat::F32 && number.type.bytes == 4 &&
                           number.top % 4 == 3;
    if (!is_single) return add_packed_test(number, holder, bits, guard, at);
    const FixedSources& sources = function_.flow.sources[number.node];
    const Operand value = top_bits(code_, number, holder, bits);
    code_.add_if(
        guard, "setp.geu.or.f32",
        {fails_, sources.mask ? value : code_.b32("abs.f32", {value}), float32(INFINITY), fails_});
  }

  /// Adding 1 to an exponent of all ones carries into the sign, for all numbers of a word at once.
  void add_packed_test(const Number& number, const Operand& holder, uint32_t bits,
                       const std::optional<Guard>& guard, size_t at) {
    const auto key = std::tuple(at, holder.name, number.top / 4);
    if (!packed_ || packed_->key != key) {
      flush_packed();
      const Operand word = top_bits(
          code_, {.top = number.top | (bits == 16 ? 1 : 3), .type = {.bytes = 4}}, holder, bits);
      packed_ = {key, guard ? code_.b32("selp.b32", {guard->negated ? integer(0) : word,
                                                     guard->negated ? word : integer(0),
                                                     name(guard->predicate)})
                            : word};
    }
    const uint32_t shift = 8 * ((bits == 16 ? 1 : 3) - number.top % 4);
    const uint32_t exponent = number.type.exponent_mask();
    packed_->exponents |= exponent >> shift;
    packed_->ones |= (exponent & -exponent) >> shift;
    packed_->signs |= 1U << 31 >> shift;
  }

  void flush_packed() {
    if (!packed_) return;
    const Operand exponents =
        code_.b32("and.b32", {packed_->word, unsigned_integer(packed_->exponents)});
    const Operand sum = code_.b32("add.u32", {exponents, unsigned_integer(packed_->ones)});
    const auto [signs, is_new] = signs_.try_emplace(packed_->signs, sum);
    if (!is_new) signs->second = code_.b32("or.b32", {signs->second, sum});
    packed_.reset();
  }

  struct Packed {
    std::tuple<size_t, std::string, uint32_t> key;
    Operand word;
    uint32_t exponents = 0;
    uint32_t ones = 0;
    uint32_t signs = 0;
  };

  const NanFunction& function_;
  CheckCode& code_;
  const Stretches stretches_;
  const OriginSearch::Slots slots_;
  std::vector<Stretch>::const_iterator next_ = stretches_.all.begin();
  // Of the stretch in hand, if it has tests:
  std::optional<OriginSearch> search_;
  Operand fails_;
  std::optional<Packed> packed_;
  std::map<uint32_t, Operand> signs_;  ///< Sums of packed tests, by the bits that count in them.
};

class NanCheck : public Check {
 public:
  explicit NanCheck(CheckPlan& plan) {
    for (size_t i = 0; i < plan.slice.functions.size(); ++i) {
      NanFunction& own =
          functions_.emplace_back(NanFunction{{plan.slice, i, Pointers::Kind::Global}});
      own.flow = read_float_flow(plan, i, own.pointers);
      solve_float_flow(own.flow, plan, i, own.pointers);
      for (auto& [at, step] : own.flow.steps) add_sites(plan, i, at, step);
      plan.needs.checks.hides_values |= own.flow.hides_values;
    }
    for (const CodeSite& site : plan.sites.all()) {
      note_write(plan.needs.checks, site);
      if (site.is_instruction() && site.instruction->opcode == "tcgen05" &&
          site.instruction->has("mma") && !site.instruction->has("kind::i8"))
        plan.add_gap(site.function, site.origin, "its result is in tensor memory");
    }
  }

  bool has_code_in(size_t function) const override {
    return !functions_[function].flow.steps.empty();
  }
  bool reads_products() const override { return true; }
  std::unique_ptr<FunctionCheck> rewrite(CheckCode& code) const override {
    return std::make_unique<NanCode>(functions_[code.function], code);
  }

 private:
  void add_sites(CheckPlan& plan, size_t function, size_t at, FlowStep& step) {
    NanFunction& own = functions_[function];
    const auto add = [&](std::optional<size_t> statement, CheckRole role,
                         abi::CheckSite site = {}) {
      if (!statement || own.sites.contains({*statement, role})) return;
      if (site.role != CheckRole::UncheckedProduct) site.role = role;
      own.sites[{*statement, role}] = plan.add_site(function, *statement, std::move(site));
    };
    abi::CheckSite site;
    for (const Number& input : step.inputs) {
      site.inputs.push_back(input.type.format);
      if (input.node == kNoNode) {
        if (input.top > 0 && input.type.is_float() &&
            is_non_finite(input.holder.bits() >> (8 * input.top - 8), input.type))
          add(at, CheckRole::Constant);
        continue;
      }
      const FixedSources& sources = own.flow.sources[input.node];
      add(sources.load, CheckRole::Load, {.inputs = {input.type.format}});
      add(sources.argument, CheckRole::Argument);
      add(sources.mask, CheckRole::Constant);
      const bool is_unseen = own.flow.sources[FloatFlow::kShared].load.has_value();
      add(sources.product, CheckRole::Product,
          {.role = is_unseen ? CheckRole::UncheckedProduct : CheckRole::Product});
      for (const auto& [top, constant] : sources.constants) {
        if (!input.type.is_float() || !is_non_finite(top, input.type)) continue;
        add(constant, CheckRole::Constant);
        if (!sources.any()) add(at, CheckRole::Constant);
      }
      if (sources.has_step && !own.sites.contains({at, CheckRole::Untraced}))
        own.sites[{at, CheckRole::Untraced}] = untraced_site(plan, function, at);
    }
    if (step.kind == FlowKind::Load)
      site = {.role = CheckRole::Load, .inputs = {step.result.type.format}};
    if (step.kind == FlowKind::Atomic) site.role = CheckRole::Atomic;
    if (step.kind == FlowKind::Select) site = {.role = CheckRole::Selection};
    const bool is_origin = step.kind == FlowKind::Select
                               ? step.site != 0
                               : step.kind == FlowKind::Make || site.role != CheckRole::Arithmetic;
    step.site = is_origin ? plan.add_site(function, at, std::move(site)) : 0;
  }

  /// One in each basic block is near enough.
  uint32_t untraced_site(CheckPlan& plan, size_t function, size_t at) {
    const std::pair block(function, plan.slice.functions[function].cfg.block_of(at));
    if (!untraced_.contains(block))
      untraced_[block] = plan.add_site(function, at, {.role = CheckRole::Untraced});
    return untraced_[block];
  }

  void note_write(abi::CheckNeeds& needs, const CodeSite& site) const {
    if (!site.access && !site.copy) return;
    const AccessKind kind = site.access ? site.access->kind : site.copy->kind;
    if (kind == AccessKind::kLoad ||
        (site.space != Space::kGlobal && site.space != Space::kGeneric))
      return;
    const std::optional<size_t> operand = site.access ? site.access->address : site.copy->address;
    const Roots roots =
        operand ? functions_[site.function].pointers.of_address(site.origin, *operand) : Roots();
    const Root* root = roots.only();
    if (root != nullptr && root->kind == Root::Kind::Parameter) {
      if (std::ranges::count(needs.written, root->word) == 0) needs.written.push_back(root->word);
    } else if (root == nullptr || root->kind != Root::Kind::Variable) {
      needs.writes_elsewhere = true;
    }
  }

  std::deque<NanFunction> functions_;
  std::map<std::pair<size_t, BlockId>, uint32_t> untraced_;
};

}  // namespace

std::shared_ptr<const Check> plan_nan(CheckPlan& plan) {
  auto check = std::make_shared<NanCheck>(plan);
  return plan.has_sites() ? check : nullptr;
}

}  // namespace ptxprobe::injector
