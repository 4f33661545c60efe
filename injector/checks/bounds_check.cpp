// The check `out-of-bounds`. Accesses from one base register share one test, before the first:
//
//   ld.global.f32 a, [p];       offset = p - begin;
//   ld.global.f32 b, [p+4];     if (any lane has offset + 8 > bytes) { judge(p); judge(p + 4); }
//                          =>   ld.global.f32 a, [p];
//                               ld.global.f32 b, [p+4];
#include "injector/checks/extents.h"
#include "injector/checks/shared_window.h"
#include "injector/kernel_names.h"
#include "injector/rewrite/twin_module.h"

namespace ptxprobe::injector {
namespace {

using namespace ptxparse;

/// One side of an access or a copy, in one space.
struct BoundedAccess {
  const CodeSite* site;
  size_t operand;
  Space space;
  /// In shared or local memory, its variable. Null for all of shared memory.
  const Variable* variable = nullptr;
  uint32_t bytes = 0;  ///< 0 if they are known only at run time.
  uint32_t number = 0;

  const Operand& place() const { return site->instruction->operands[operand]; }
  bool is_generic() const { return site->space == Space::kGeneric; }
  uint32_t lanes() const { return site->access ? site->access->matrix_rows : 0; }
};
using AccessGroup = std::vector<BoundedAccess>;

class BoundsCheck : public Check {
 public:
  struct PerFunction {
    Pointers global;
    Pointers window;
    std::multimap<size_t, AccessGroup> groups;  ///< By the first one's statement.
    std::vector<RegisterId> bases;              ///< That need handles.
  };

  explicit BoundsCheck(CheckPlan& plan)
      : variables(shared_variables(plan.slice)), can_lift(plan.options.can_lift) {
    for (size_t i = 0; i < plan.slice.functions.size(); ++i) {
      functions.push_back(
          {{plan.slice, i, Pointers::Kind::Global}, {plan.slice, i, Pointers::Kind::Window}});
    }
    const CodeSite* last = nullptr;
    for (const CodeSite& site : plan.sites.all()) {
      if (!site.is_instruction()) continue;
      close_groups(plan, last, site);
      last = &site;
      if (site.access || site.copy) add(plan, site);
    }
    choose_table(plan);
  }

  bool has_code_in(size_t function) const override { return !functions[function].groups.empty(); }
  std::unique_ptr<FunctionCheck> rewrite(CheckCode& code) const override;

  std::vector<PerFunction> functions;
  const std::optional<std::vector<const Variable*>> variables;
  const bool can_lift;
  bool uses_window = false;

 private:
  /// Forgets the groups that `site` cannot join, since a register of theirs may have changed.
  void close_groups(const CheckPlan& plan, const CodeSite* last, const CodeSite& site) {
    if (last == nullptr || last->function != site.function || last->block != site.block)
      return open_.clear();
    for (const auto& [at, between] :
         instructions_of(plan.sites.view(site).function, last->origin, site.origin)) {
      if (is_call(between)) return open_.clear();
      for_each_write(between, [&](const Operand& written) {
        std::erase_if(open_, [&](const AccessGroup* group) {
          const std::optional<Guard>& guard = group->front().site->instruction->guard;
          return group->front().place().name == written.name ||
                 (guard && guard->predicate == written.name);
        });
      });
    }
  }

  void add(CheckPlan& plan, const CodeSite& site) {
    if (site.copy && !site.copy->address)
      return plan.add_gap(site.function, site.origin,
                          "only its descriptor knows its address and size");
    if (site.access && site.access->is_whole_matrix)
      return plan.add_gap(site.function, site.origin,
                          "the ISA does not say which lane accesses which element");
    PerFunction& own = functions[site.function];
    const size_t main = site.access ? site.access->address : site.copy->address.value();
    const Roots roots = own.global.of_address(site.origin, main);
    if (roots.has(Root::Kind::Driver)) return;
    const auto variable_at = [&](size_t operand) {
      const Roots found = own.window.of_address(site.origin, operand);
      return found.only() != nullptr ? found.only()->variable : nullptr;
    };
    const Variable* named = variable_at(main);
    const bool is_generic = site.space == Space::kGeneric;
    if (named != nullptr && named->space == Space::kLocal &&
        (is_generic || site.space == Space::kLocal))
      return join(plan, {&site, main, Space::kLocal, named});
    if (site.space == Space::kGlobal || (is_generic && named == nullptr)) {
      if (!is_generic || !is_in_window(roots)) join(plan, {&site, main, Space::kGlobal});
      note_roots(plan, site, main, roots);
    }
    for (const size_t operand : shared_operands(site)) {
      if (own.window.of_address(site.origin, operand).has(Root::Kind::Driver)) continue;
      // Machine code has lost the bounds between its variables.
      const Variable* variable = plan.sites.is_lifted() ? nullptr : variable_at(operand);
      if (variable == nullptr && !variables) {
        plan.add_gap(site.function, site.origin, "a function declares shared memory of its own");
      } else if (variable != nullptr || !is_generic ||
                 (!variables->empty() && !has_parameter_only(roots))) {
        uses_window |= variable == nullptr;
        join(plan, {&site, operand, Space::kShared, variable});
      }
    }
  }

  static bool is_in_window(const Roots& roots) {
    const Root* root = roots.only();
    return root != nullptr && root->variable != nullptr &&
           (root->variable->space == Space::kShared || root->variable->space == Space::kLocal);
  }
  static bool has_parameter_only(const Roots& roots) {
    return roots.only() != nullptr && roots.has(Root::Kind::Parameter);
  }

  void note_roots(CheckPlan& plan, const CodeSite& site, size_t operand, const Roots& roots) {
    for (const Root& root : roots.all) {
      if (root.kind == Root::Kind::Parameter) words_.insert(root.word);
    }
    loads_arguments_ |= roots.has(Root::Kind::LoadedParameter);
    needs_all_ |= roots.all.empty() || roots.has(Root::Kind::Loaded) ||
                  (roots.has(Root::Kind::Variable) && roots.only() == nullptr);
    if (has_fixed_extent(roots)) return;
    functions[site.function].bases.push_back(plan.sites.view(site).symbols.register_id(
        site.instruction->operands[operand].name, site.origin));
  }

  void join(CheckPlan& plan, BoundedAccess access) {
    const CodeSite& site = *access.site;
    const std::optional<size_t> size = site.size_operand();
    const Operand* stated = size ? &site.instruction->operands[*size] : nullptr;
    if (stated == nullptr) access.bytes = access.lanes() != 0 ? 16 : site.access->bytes;
    if (stated != nullptr && stated->kind == OperandKind::kInteger) access.bytes = stated->value;
    const bool is_shared_side = site.copy && access.operand == site.copy->shared_address;
    if (is_shared_side && site.copy->lane_bytes != 0) access.bytes = site.copy->lane_bytes;
    AccessKind kind = site.access ? site.access->kind : site.copy->kind;
    if (is_shared_side) kind = kind == AccessKind::kLoad ? AccessKind::kStore : AccessKind::kLoad;
    access.number = plan.add_site(site.function, site.origin,
                                  {.role = kind == AccessKind::kLoad    ? abi::CheckRole::Read
                                           : kind == AccessKind::kStore ? abi::CheckRole::Write
                                                                        : abi::CheckRole::Update,
                                   .space = std::string(to_string(access.space)),
                                   .name = name_of_variable(access)});

    const auto is_alike = [&](const AccessGroup* group) {
      const BoundedAccess& first = group->front();
      const auto key = [&](const BoundedAccess& own) {
        const std::optional<Guard>& guard = own.site->instruction->guard;
        const SymbolTable& symbols = plan.sites.view(site).symbols;
        return std::tuple(
            own.place().name, symbols.register_id(own.place().name, own.site->origin), own.space,
            own.is_generic(), own.lanes(), own.site->instruction->has("shared::cluster"),
            guard ? symbols.register_id(guard->predicate, own.site->origin) : kNoRegister,
            guard && guard->negated);
      };
      return first.bytes != 0 && access.bytes != 0 &&
             access.place().kind == OperandKind::kAddress &&
             first.place().kind == OperandKind::kAddress && key(first) == key(access);
    };
    const auto found = std::ranges::find_if(open_, is_alike);
    if (found != open_.end()) return (*found)->push_back(access);
    open_.push_back(
        &functions[site.function].groups.emplace(site.origin, AccessGroup{access})->second);
  }

  std::string name_of_variable(const BoundedAccess& access) const {
    const Variable* variable = access.variable;
    if (access.space == Space::kGlobal) {
      const Roots roots =
          functions[access.site->function].global.of_address(access.site->origin, access.operand);
      variable = roots.only() != nullptr ? roots.only()->variable : nullptr;
    }
    if (variable == nullptr || access.space == Space::kLocal) return {};
    const std::string whole = kernel_names(variable->name).demangled;
    return whole.substr(whole.rfind(':') + 1);
  }

  void choose_table(CheckPlan& plan) const {
    constexpr size_t kMostExtents = abi::CheckNeeds::kMostExtents;
    abi::CheckNeeds& needs = plan.needs.checks;
    needs.extents.assign(words_.begin(), words_.end());
    needs.extents.resize(std::min(words_.size(), kMostExtents));
    if (loads_arguments_ || words_.size() > kMostExtents) needs.table = abi::ExtentTable::Arguments;
    if (!needs_all_) return;
    const bool polls = plan.slice.has([](const Instruction& instruction) {
      const std::optional<MemoryAccess> access = memory_access(instruction);
      return access && access->destination && is_strong_access(instruction) &&
             (access->space == Space::kGlobal || access->space == Space::kGeneric);
    });
    needs.table = polls ? abi::ExtentTable::AllLive : abi::ExtentTable::All;
    if (plan.needs.variables.empty()) note_reached_memory(plan.slice, plan.needs);
  }

  std::vector<AccessGroup*> open_;
  std::set<abi::ParameterWord> words_;
  bool loads_arguments_ = false;
  bool needs_all_ = false;
};

class BoundsCode : public FunctionCheck {
 public:
  BoundsCode(const BoundsCheck& check, CheckCode& code)
      : check_(check),
        own_(check.functions[code.function]),
        code_(code),
        extents_(code, own_.global, own_.bases) {}

  void enter() override { extents_.enter(); }

  void before(size_t point) override {
    // The kernel's own variables are declared among its first statements.
    if (code_.function == 0 && check_.uses_window && point == first_code_point(code_.view))
      find_shared_window(code_, check_.variables.value());
    for (auto [entry, last] = own_.groups.equal_range(point); entry != last; ++entry) {
      const size_t safe = code_.safe_point(point);
      if (safe != point && check_.can_lift) {
        throw Refusal(abi::Outcome::FusedArithmetic, "this access lies inside a fused multiply-add",
                      code_.view.instruction(point)->position);
      }
      due_.emplace(safe, prepare(entry->second));
    }
    for (; !due_.empty() && due_.begin()->first <= point; due_.erase(due_.begin()))
      due_.begin()->second();
    extents_.before(point);
  }

  void after(size_t statement) override { extents_.after(statement); }

 private:
  /// Window addresses are moved up, since the device code takes a beginning of 0 for none.
  static constexpr int64_t kWindowBase = int64_t{1} << 32;
  /// Above it is the rank of a block in its cluster.
  static constexpr int64_t kClusterOffsetMask = (1 << 24) - 1;

  struct Range {
    Operand address;  ///< Of the group's first access.
    ExtentCode::Extent extent;
  };

  Range window_range(const BoundedAccess& access, Operand address) {
    const std::string space(to_string(access.space));
    if (access.is_generic()) address = code_.b64("cvta.to." + space + ".u64", {address});
    address = code_.b32("cvt.u32.u64", {address});
    const Operand window = code_.variable(CheckVariable::SharedWindow);
    const bool is_named = access.variable != nullptr;
    Operand begin =
        is_named ? code_.b32("mov.u32", {name(access.variable->name)}) : code_.half(window, 0);
    if (access.site->instruction->has("shared::cluster")) {
      for (Operand* own : {&address, &begin})
        *own = code_.b32("and.b32", {*own, integer(kClusterOffsetMask)});
    }
    const Operand bytes =
        is_named ? bytes_of_variable(code_, *access.variable) : code_.half(window, 1);
    return {address, {begin, bytes, [] { return integer(0); }}};
  }

  /// Tests the group here, and returns what writes the branch.
  std::function<void()> prepare(const AccessGroup& group) {
    const BoundedAccess& first = group.front();
    const size_t at = first.site->origin;
    const bool is_global = first.space == Space::kGlobal;
    const Operand whole = code_.address_of(at, first.operand);
    Operand is_active = code_.guard_of(*first.site->instruction);
    if (first.lanes() != 0) {
      is_active = code_.test("setp.lt.and.u32", {code_.b32("mov.u32", {name("%laneid")}),
                                                 integer(first.lanes()), is_active});
    }
    if (first.is_generic() && first.variable == nullptr) {
      const Operand is_there =
          code_.test("isspacep." + std::string(to_string(first.space)), {whole});
      is_active = code_.test("and.pred", {is_active, is_there});
    }
    const Range range = is_global ? Range{whole, extents_.of_address(at, first.operand)}
                                  : window_range(first, whole);

    int64_t low = 0;
    int64_t high = 0;
    for (const BoundedAccess& access : group) {
      low = std::min(low, access.place().value - first.place().value);
      high = std::max(high, access.place().value - first.place().value + access.bytes);
    }
    const std::string bits = is_global ? "64" : "32";
    const auto compute = [&](const std::string& opcode, CheckCode::Operands sources) {
      return code_.make('b' + bits, opcode + bits, std::move(sources));
    };
    const Operand size = first.bytes != 0 ? integer(high - low) : code_.size_of(*first.site);
    if (first.bytes == 0) is_active = code_.test("setp.ne.and.u32", {size, integer(0), is_active});
    const Operand span = first.bytes == 0 && is_global ? code_.b64("cvt.u64.u32", {size}) : size;
    const Operand room =
        compute("add.s", {compute("sub.s", {range.extent.bytes, span}), integer(1)});
    const Operand offset =
        compute("add.s", {compute("sub.s", {range.address, range.extent.begin}), integer(low)});
    const Operand is_outside = code_.test(
        "setp.ge.and.u" + bits, {offset, compute("max.s", {room, integer(0)}), is_active});
    return [=, this, &group] {
      code_.if_any(is_outside, [&] { judge(group, range, is_outside, size); });
    };
  }

  void judge(const AccessGroup& group, const Range& range, const Operand& is_outside,
             const Operand& size) {
    const BoundedAccess& first = group.front();
    const bool is_global = first.space == Space::kGlobal;
    const auto wide = [&](const Operand& value, const char* opcode, int64_t base) {
      return is_global ? value : code_.b64("add.s64", {code_.b64(opcode, {value}), integer(base)});
    };
    code_.prepare_request(
        {wide(range.extent.begin, "cvt.s64.s32", kWindowBase),
         wide(range.extent.bytes, "cvt.u64.u32", 0), range.extent.below(),
         code_.fact(offsetof(abi::CheckFacts, table), 8),
         code_.b64("cvt.u64.u32", {code_.fact(offsetof(abi::CheckFacts, table_size), 4)})});
    const Operand address = wide(range.address, "cvt.s64.s32", kWindowBase);
    for (const BoundedAccess& access : group) {
      const Operand bytes = access.bytes != 0 ? integer(access.bytes) : size;
      code_.call(
          "check_access",
          {code_.active_lanes(), code_.b32("mov.b32", {integer(access.number)}),
           code_.b64("add.s64", {address, integer(access.place().value - first.place().value)}),
           code_.b32("selp.b32", {bytes, integer(0), is_outside})});
    }
  }

  const BoundsCheck& check_;
  const BoundsCheck::PerFunction& own_;
  CheckCode& code_;
  ExtentCode extents_;
  std::multimap<size_t, std::function<void()>> due_;  ///< By point.
};

std::unique_ptr<FunctionCheck> BoundsCheck::rewrite(CheckCode& code) const {
  return std::make_unique<BoundsCode>(*this, code);
}

}  // namespace

std::shared_ptr<const Check> plan_bounds(CheckPlan& plan) {
  auto check = std::make_shared<BoundsCheck>(plan);
  return plan.has_sites() ? check : nullptr;
}

}  // namespace ptxprobe::injector
