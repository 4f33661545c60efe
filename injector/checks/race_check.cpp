// The check `races`. Each block keeps a shadow of its shared memory in global memory, which says
// who accessed each cell last. The code here passes accesses and synchronisations to the functions
// in runtime/device/checks/races.cuh and clocks.cuh.
#include <fmt/format.h>

#include "injector/checks/near_shadow.h"
#include "injector/checks/race_sites.h"
#include "injector/checks/shared_window.h"

namespace ptxprobe::injector {
namespace {

using namespace ptxparse;
using abi::SyncStep;

class RaceCode : public FunctionCheck {
 public:
  RaceCode(const RaceSites& sites, const std::vector<const Variable*>& variables, CheckCode& code)
      : sites_(sites), variables_(variables), code_(code) {}

  void enter() override {
    if (code_.function != 0 && sites_.near_bytes == 0) prepare_request();
  }

  void before(size_t point) override {
    if (code_.function == 0 && point == first_code_point(code_.view)) begin_block();
    for (auto [entry, last] = sites_.accesses[code_.function].equal_range(point); entry != last;
         ++entry)
      add_access(entry->second, point);
    if (const Instruction* instruction = code_.view.instruction(point);
        instruction && sites_.needs_clocks)
      add_synchronisation(*instruction, point);
    for (; !due_.empty() && due_.begin()->first <= point; due_.erase(due_.begin()))
      due_.begin()->second();
  }

  void after(size_t statement) override {
    const Instruction* instruction = code_.view.instruction(statement);
    if (instruction == nullptr) return;
    if (succeeded_) code_.add("and.pred", {*succeeded_, *succeeded_, instruction->operands[0]});
    succeeded_.reset();
    if (!sites_.needs_clocks && is_block_barrier(*instruction)) {
      const Operand count = code_.variable(CheckVariable::Barriers);
      code_.add_if(instruction->guard, "add.u64", {count, count, integer(1)});
    }
  }

  void end_thread() override {
    if (sites_.near_bytes == 0) code_.call("end_shadow", {code_.active_lanes()});
  }

 private:
  static constexpr size_t kValueWord = 3;
  /// The cluster's barrier orders at least what one of the block's does.
  static constexpr int64_t kClusterBarrier = 15;

  void prepare_request() {
    code_.prepare_request({code_.variable(CheckVariable::Shadow),
                           code_.variable(CheckVariable::SharedWindow),
                           integer(int64_t{sites_.needs_clocks} << 32 | sites_.cell_shift)});
  }

  void begin_block() {
    find_shared_window(code_, variables_);
    if (sites_.near_bytes != 0) return near_.begin_block();
    prepare_request();
    code_.call("begin_shadow", {}, {code_.variable(CheckVariable::Shadow)});
    code_.set_request_word(0, code_.variable(CheckVariable::Shadow));
  }

  /// With clocks, the order of the calls and the program's own synchronisation must be kept.
  void schedule(size_t point, std::function<void()> write) {
    const size_t safe = code_.safe_point(point);
    for (const auto& [at, instruction] : instructions_of(code_.view.function, point, safe)) {
      if (sites_.needs_clocks && is_one_of(instruction, {"bar", "barrier", "mbarrier", "cp"})) {
        throw Refusal(abi::Outcome::FusedArithmetic, "this lies inside a fused multiply-add",
                      instruction.position);
      }
    }
    due_.emplace(safe, std::move(write));
  }

  Operand word(const Operand& value) { return code_.b32("mov.b32", {value}); }

  Operand shared_address(size_t at, size_t operand, bool is_generic) {
    const Operand whole = code_.address_of(at, operand);
    return code_.b32("cvt.u32.u64",
                     {is_generic ? code_.b64("cvta.to.shared.u64", {whole}) : whole});
  }

  /// What is written, as it will lie in memory. The source stands for what a copy brings.
  std::array<Operand, 2> value_of(const CodeSite& site) {
    if (site.copy) {
      const Operand source = code_.address_of(site.origin, site.copy->address.value());
      return {source, source};
    }
    std::array<Operand, 2> words = {code_.b64("mov.b64", {integer(0)}),
                                    code_.b64("mov.b64", {integer(0)})};
    const Operand& value = site.instruction->operands[site.access->value.value_or(0)];
    const std::vector<Operand> parts =
        value.kind == OperandKind::kVector
            ? std::vector(value.elements.begin(), value.elements.end())
            : std::vector{value};
    const uint32_t part_bits = 8 * site.access->bytes / parts.size();
    for (size_t i = 0; i < parts.size() && part_bits <= 64 && (i + 1) * part_bits <= 128; ++i) {
      const uint32_t bits = code_.view.register_bits(parts[i], site.origin);
      Operand part = integer(parts[i].value);
      if (bits == 64) part = parts[i];
      if (bits == 16 || bits == 32) {
        const std::string type = 'b' + std::to_string(bits);
        part = code_.b64(fmt::format("cvt.u64.u{}", bits),
                         {code_.make(type, "mov." + type, {parts[i]})});
      }
      part = code_.b64("and.b64", {part, unsigned_integer(UINT64_MAX >> (64 - part_bits))});
      const Operand& into = words[i * part_bits / 64];
      code_.add("or.b64",
                {into, into, code_.b64("shl.b64", {part, unsigned_integer(i * part_bits % 64)})});
    }
    return words;
  }

  void add_access(const SharedAccess& access, size_t at) {
    const CodeSite& site = *access.site;
    const bool is_generic = site.space == Space::kGeneric;
    Operand is_active = code_.guard_of(*site.instruction);
    if (site.access && site.access->matrix_rows != 0) {
      is_active = code_.test("setp.lt.and.u32",
                             {word(name("%laneid")), integer(site.access->matrix_rows), is_active});
    }
    if (is_generic) {
      is_active = code_.test(
          "and.pred",
          {is_active, code_.test("isspacep.shared", {code_.address_of(at, access.operand)})});
    }
    const Operand size = site.copy && site.copy->lane_bytes != 0 ? integer(site.copy->lane_bytes)
                                                                 : code_.size_of(site);
    const Operand bytes = code_.b32("selp.b32", {size, integer(0), is_active});
    const Operand address = shared_address(at, access.operand, is_generic);
    const Operand time = code_.half(code_.variable(CheckVariable::Barriers), 0);
    const bool writes = (access.flags & abi::kRaceWrites) != 0;
    const auto value = writes ? std::optional(value_of(site)) : std::nullopt;
    schedule(at, [=, this, &access] {
      code_.if_any(code_.test("setp.ne.u32", {bytes, integer(0)}), [&] {
        if (sites_.near_bytes != 0) return near_.check({access, is_active, address, time, value});
        for (size_t i = 0; value && i < value->size(); ++i)
          code_.set_request_word(kValueWord + i, (*value)[i]);
        code_.call("check_race",
                   {code_.active_lanes(),
                    word(integer(access.number << abi::kRaceSiteShift | access.flags)), address,
                    bytes, time});
      });
    });
    if (access.signals && writes) note(at, is_active, SyncStep::Signal);
    if (access.signals && site.access->destination) note(at + 1, is_active, SyncStep::SeeSignal);
  }

  void note(
      size_t point, const Operand& takes_part, SyncStep step, const Operand& object = integer(0),
      const std::function<Operand()>& number = [] { return integer(0); }) {
    const Operand saved = word(object);
    schedule(point, [=, this] {
      code_.call("note_sync",
                 {code_.active_lanes(), code_.b32("selp.b32", {integer(1), integer(0), takes_part}),
                  word(integer(static_cast<uint32_t>(step))), saved, word(number())});
    });
  }

  /// The parity of the phase that the mbarrier is in, or else of the one before.
  std::function<Operand()> parity_of(const Operand& mbarrier, const Operand& takes_part,
                                     bool is_current) {
    return [=, this] {
      const Operand is_odd = code_.test("mov.pred", {integer(0)});
      code_.add_if(takes_part, "mbarrier.test_wait.parity.shared.b64",
                   {is_odd, address(mbarrier.name), integer(0)});
      return code_.b32("selp.b32",
                       {integer(is_current ? 1 : 0), integer(is_current ? 0 : 1), is_odd});
    };
  }

  void add_synchronisation(const Instruction& instruction, size_t at) {
    if (!is_one_of(instruction, {"bar", "barrier", "mbarrier", "cp"}) || instruction.has("warp"))
      return;
    const Operand guard = code_.guard_of(instruction);
    const auto saved = [&](const Operand& value) -> std::function<Operand()> {
      return [copy = word(value)] { return copy; };
    };
    if (instruction.opcode.starts_with("bar")) {
      const bool is_cluster = instruction.has("cluster");
      const size_t index = barrier_operand(instruction);
      const Operand number = is_cluster ? integer(kClusterBarrier) : instruction.operands[index];
      const auto count =
          saved(has_thread_count(instruction) ? instruction.operands[index + 1] : integer(0));
      if (!instruction.has("wait")) note(at, guard, SyncStep::ArriveAtBarrier, number, count);
      if (!instruction.has("arrive")) note(at + 1, guard, SyncStep::LeaveBarrier, number);
    } else if (instruction.has("commit_group") || instruction.has("wait_all")) {
      note(at, guard, SyncStep::CommitCopies);
      if (instruction.has("wait_all")) note(at + 1, guard, SyncStep::AwaitCopies);
    } else if (instruction.has("wait_group")) {
      note(at + 1, guard, SyncStep::AwaitCopies, integer(0), saved(instruction.operands.at(0)));
    } else {
      add_mbarrier(instruction, at, guard);
    }
  }

  void add_mbarrier(const Instruction& instruction, size_t at, const Operand& guard) {
    const bool completes_copy =
        instruction.opcode == "cp" && instruction.has("mbarrier::complete_tx::bytes");
    const bool follows_copies = instruction.opcode == "cp" && instruction.has("mbarrier");
    const bool arrives = instruction.opcode == "mbarrier" &&
                         (instruction.has("arrive") || instruction.has("arrive_drop"));
    if (!completes_copy && !follows_copies && !arrives && !polls_mbarrier(instruction)) return;
    const size_t operand = completes_copy   ? (instruction.has("tensor") ? 2 : 3)
                           : follows_copies ? 0
                                            : 1;
    const bool is_generic = std::ranges::none_of(instruction.modifiers, [](const std::string& own) {
      return space_from(own) == Space::kShared;
    });
    Operand mbarrier = shared_address(at, operand, is_generic);
    if (instruction.has("shared::cluster")) {  // This block's own stands for another's.
      constexpr int64_t kOffsetMask = (1 << 24) - 1;
      const Operand own = code_.half(code_.variable(CheckVariable::SharedWindow), 0);
      mbarrier = code_.b32("or.b32", {code_.b32("and.b32", {mbarrier, integer(kOffsetMask)}),
                                      code_.b32("and.b32", {own, integer(~kOffsetMask)})});
    }
    if (!polls_mbarrier(instruction)) {
      return note(at, guard, arrives ? SyncStep::ArriveAtMbarrier : SyncStep::ArriveAfterCopies,
                  mbarrier, parity_of(mbarrier, guard, true));
    }
    succeeded_ = guard;
    std::function<Operand()> parity = parity_of(mbarrier, guard, false);
    if (instruction.has("parity"))
      parity = [copy = word(instruction.operands.at(2))] { return copy; };
    note(at + 1, guard, SyncStep::LeaveMbarrier, mbarrier, parity);
  }

  const RaceSites& sites_;
  const std::vector<const Variable*>& variables_;
  CheckCode& code_;
  NearShadow near_{sites_, code_};
  std::multimap<size_t, std::function<void()>> due_;  ///< By point.
  std::optional<Operand> succeeded_;                  ///< Of the poll that is being rewritten.
};

class RaceCheck : public Check {
 public:
  RaceCheck(RaceSites sites, std::vector<const Variable*> variables)
      : sites_(std::move(sites)), variables_(std::move(variables)) {}

  bool has_code_in(size_t /*function*/) const override { return true; }
  bool ends_threads() const override { return sites_.near_bytes == 0; }
  std::unique_ptr<FunctionCheck> rewrite(CheckCode& code) const override {
    return std::make_unique<RaceCode>(sites_, variables_, code);
  }

 private:
  RaceSites sites_;
  std::vector<const Variable*> variables_;
};

}  // namespace

std::shared_ptr<const Check> plan_races(CheckPlan& plan) {
  std::optional<std::vector<const Variable*>> variables = shared_variables(plan.slice);
  if (!variables) {
    plan.add_gap(0, plan.slice.functions[0].start_of(0),
                 "a function declares shared memory of its own");
    return nullptr;
  }
  if (variables->empty()) return nullptr;
  RaceSites sites = find_race_sites(plan);
  if (!plan.has_sites()) return nullptr;
  sites.near_bytes = near_shadow_bytes(plan, sites, *variables);
  return std::make_shared<RaceCheck>(std::move(sites), std::move(*variables));
}

}  // namespace ptxprobe::injector
