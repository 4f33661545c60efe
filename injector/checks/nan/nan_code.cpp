#include "injector/checks/nan/nan_code.h"

#include <fmt/format.h>

#include "injector/checks/nan/finite_tests.h"
#include "ptxparse/names.h"

namespace ptxprobe::injector {
namespace {

using namespace ptxparse;

class NanCode : public FunctionCheck {
 public:
  NanCode(const NanFunction& function, CheckCode& code) : flow_(function.flow), code_(code) {
    if (flow_.steps.empty()) return;
    const Slice& slice = code.context.code.sites.slice();
    const std::vector<ReplayRule> rules =
        find_replay_rules(slice, code.function, flow_, function.pointers, code.fusion);
    stretches_ = cut_stretches(code, flow_, rules);
    add_carried_numbers(stretches_, view_, flow_, rules);
    const TagSlots slots = choose_tag_slots(stretches_, view_, flow_);
    const bool has_barriers =
        slice.has([](const Instruction& own) { return own.opcode.starts_with("bar"); });
    for (StretchId id = 0; id < stretches_.size(); ++id) {
      const Stretch& stretch = stretches_[id];
      if (!stretch.has_search()) continue;
      const Replay replay = plan_replay(stretches_, id, rules, view_, flow_, has_barriers);
      OriginSearch search = write_origin_search(replay, stretches_, function, slots, code);
      frame_bytes_ = std::max(frame_bytes_, search.frame_bytes);
      plan_copies(search, stretch);
      outputs_.insert(stretch.outputs.begin(), stretch.outputs.end());
      if (replay.has(Replayed::Reloaded))
        waiting_.insert(stretch.stores.begin(), stretch.stores.end());
      searches_.emplace(stretch.end, std::pair(&stretch, std::move(search)));
    }
  }

  void enter() override {
    if (!searches_.empty())
      code_.context.out.declare(make_bytes(Space::kLocal, frame_, std::max(frame_bytes_, 8U), 8));
  }

  void before(size_t point) override {
    for (const SearchInput& input : FloatFlow::at(cleared_, point))
      code_.add("mov." + plain_type(input.bits), {copies_.at(input), integer(0)});
    for (const SearchInput& input : FloatFlow::at(copied_, point)) copy(input);
    for (auto [entry, last] = searches_.equal_range(point); entry != last; ++entry)
      end_stretch(*entry->second.first, entry->second.second);
    test_outputs(point, false);
  }

  bool postpones(size_t statement) override {
    if (!waiting_.contains(statement)) return false;
    Instruction store = *view_.instruction(statement);
    mutate_names(store, [&](std::string& own, NameRole) {
      const std::string type = plain_type(code_.view.register_bits(name(own), statement));
      own = code_.make(type, "mov." + type, {name(own)}).name;
    });
    stores_.push_back(std::move(store));
    return true;
  }

  void after(size_t statement) override { test_outputs(statement, true); }

  void take_functions(std::vector<Function>& all) override {
    std::ranges::move(functions_, std::back_inserter(all));
  }

 private:
  void plan_copies(const OriginSearch& search, const Stretch& stretch) {
    const size_t checkpoint = stretches_[stretch.checkpoint].begin;
    for (const SearchInput& input : std::views::keys(search.inputs)) {
      if (input.kind != SearchInput::Kind::Register && input.kind != SearchInput::Kind::Address)
        continue;
      const auto [entry, is_new] = copies_.try_emplace(input);
      if (!is_new) continue;
      entry->second = code_.fresh(plain_type(input.bits));
      copied_.emplace(input.at, input);
      // Else a copy that some ways skip would be live from the function's entry on.
      if (input.at != checkpoint && (input.at <= stretch.begin || input.at > stretch.end))
        cleared_.emplace(checkpoint, input);
    }
  }

  void copy(const SearchInput& input) {
    const size_t at = input.at;
    const Operand& own = copies_.at(input);
    if (input.kind == SearchInput::Kind::Address) {
      return code_.add(
          "mov.b64",
          {own, code_.address_of(at, memory_access(*view_.instruction(at)).value().address)});
    }
    const std::string& register_name = view_.symbols.register_info(input.id).name;
    const RegisterId visible = view_.symbols.register_id(register_name, at);
    if (visible != input.id && visible != kNoRegister) {
      throw Refusal(abi::Outcome::UnsupportedPtx,
                    fmt::format("an inner {} hides one that `nan` must read", register_name));
    }
    code_.add(
        "mov." + plain_type(input.bits),
        {own, visible == input.id ? code_.context.product_copies.readable(name(register_name), at)
                                  : integer(0)});
  }

  FiniteTests& tests() { return tests_ ? *tests_ : tests_.emplace(code_, flow_); }

  /// Tests what the statement stores or sends; or after it, the results that are outputs.
  void test_outputs(size_t at, bool results) {
    if (!outputs_.contains(at)) return;
    std::vector<Number> numbers;
    for (const FlowStep& step : FloatFlow::at(flow_.steps, at)) {
      if (!flow_.is_output(step) || results != (step.result.type.bytes != 0)) continue;
      if (step.kind == FlowStep::Kind::Atomic) {
        tests().add_addend(step.inputs[0], at, view_.instruction(at)->guard);
      } else {
        numbers.push_back(results ? step.result : step.inputs[0]);
      }
    }
    if (!numbers.empty()) tests().add(numbers, at, view_.instruction(at)->guard);
  }

  Operand value_of(const SearchInput& input) {
    if (input.kind == SearchInput::Kind::Parameter) {
      return code_.b32("ld.param.b32", {address(view_.function.params[input.id].name,
                                                static_cast<int64_t>(input.at))});
    }
    if (input.kind != SearchInput::Kind::Invariant) return copies_.at(input);
    Instruction again = *view_.instruction(input.at);
    again.guard.reset();
    Operand result;
    mutate_names(again.operands[0], [&](std::string& own, NameRole) {
      const RegisterId id = view_.symbols.register_id(own, input.at);
      own = code_.fresh(plain_type(bits_of_register(view_, id))).name;
      if (id == input.id) result = name(own);
    });
    code_.add(std::move(again));
    return result;
  }

  void end_stretch(const Stretch& stretch, OriginSearch& search) {
    const auto carried = std::views::transform(stretch.carried, &Carried::number);
    tests().add({carried.begin(), carried.end()}, stretch.end, std::nullopt);
    const std::string callee =
        fmt::format("{}{}_{}", kColdFunctionWord, code_.function, functions_.size());
    code_.if_any(tests().fails(), [&] {
      for (const auto& [input, offset] : search.inputs) {
        const Operand value = value_of(input);
        code_.add(
            "st.local." + plain_type(input.bits == 1 ? 32 : input.bits),
            {address(frame_, offset),
             input.bits == 1 ? code_.b32("selp.b32", {integer(1), integer(0), value}) : value});
      }
      code_.prepare_request({});
      code_.call_generated(callee, {code_.request_address(), code_.b64("mov.u64", {name(frame_)})});
    });
    search.function.name = std::string(kGeneratedPrefix) + callee;
    functions_.push_back(std::move(search.function));
    for (Instruction& store : std::exchange(stores_, {})) code_.add(std::move(store));
    tests_.reset();
  }

  const FloatFlow& flow_;
  CheckCode& code_;
  const FunctionView& view_ = code_.view;
  const std::string frame_ = code_.context.out.fresh_name(kColdFrame);
  uint32_t frame_bytes_ = 0;
  std::vector<Stretch> stretches_;
  std::vector<Function> functions_;
  // By point or statement:
  std::multimap<size_t, std::pair<const Stretch*, OriginSearch>> searches_;
  std::multimap<size_t, SearchInput> cleared_;
  std::multimap<size_t, SearchInput> copied_;
  std::set<size_t> outputs_;
  std::set<size_t> waiting_;
  std::map<SearchInput, Operand> copies_;
  // Of the stretch in hand:
  std::optional<FiniteTests> tests_;
  std::vector<Instruction> stores_;
};

}  // namespace

std::unique_ptr<FunctionCheck> make_nan_code(const NanFunction& function, CheckCode& code) {
  return std::make_unique<NanCode>(function, code);
}

}  // namespace ptxprobe::injector
