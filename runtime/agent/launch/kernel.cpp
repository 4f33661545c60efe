#include "runtime/agent/launch/kernel.h"

#include <algorithm>

namespace ptxprobe::agent {
namespace {

using abi::Outcome;

constexpr std::chrono::milliseconds kPollInterval{20};
/// A program may use any number of shared memory sizes.
constexpr size_t kMaxFootprints = 64;

Decision refuse(Outcome outcome, const std::string& detail) {
  return {outcome, std::make_shared<const std::string>(detail)};
}

abi::Footprint footprint_of(const Driver& driver, CUfunction function, const LaunchShape& shape) {
  const int blocks = driver.occupancy.get<int>(function, static_cast<int>(shape.block_threads),
                                               shape.shared_bytes);
  return {attribute_of(driver, function, CU_FUNC_ATTRIBUTE_NUM_REGS),
          attribute_of(driver, function, CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES),
          static_cast<uint32_t>(blocks)};
}

}  // namespace

Decision Decision::of(const std::exception& error) {
  if (dynamic_cast<const Detached*>(&error) != nullptr) return {Outcome::Detached};
  const auto* refusal = dynamic_cast<const CannotProbe*>(&error);
  return refuse(refusal != nullptr ? refusal->outcome : Outcome::DriverError, error.what());
}

Outcome Kernel::select(Client& client, const Driver& driver) {
  const std::lock_guard lock(mutex_);
  const uint32_t generation = client.generation();
  if (generation_ == generation) return selection_;
  if (!generation_ && image_) {
    const RelaxedCapture relaxed(driver);
    quietly([&] { has_own_twin_ = image_->has_kernel(driver, abi::own_twin_name(name)); });
  }
  try {
    const abi::Selection selection = client.ask(abi::Select{name, has_own_twin_});
    selection_ = selection.outcome;
    depends_on_stack_ = selection.depends_on_stack;
  } catch (const Stalled&) {
    return Outcome::Detached;  // The next launch asks again.
  } catch (const Detached&) {
    selection_ = Outcome::Detached;
  }
  generation_ = generation;
  selection_by_stack_.clear();
  bindings_.clear();  // A twin that still has results lives on in its context's backlog.
  return selection_;
}

Outcome Kernel::select_for(uint32_t stack, Client& client) {
  const std::lock_guard lock(mutex_);
  const auto known = selection_by_stack_.find(stack);
  if (known != selection_by_stack_.end()) return known->second;
  const Outcome outcome = client.ask(abi::Select{name, has_own_twin_, stack}).outcome;
  return selection_by_stack_[stack] = outcome;
}

Decision Kernel::choose(const std::shared_ptr<Context>& context, const KernelHandle& handle,
                        const LaunchShape& shape) {
  const std::lock_guard lock(mutex_);
  Binding& binding = bind(context, handle);
  const uint64_t epoch = attribute_epoch_;
  if (std::exchange(binding.attribute_epoch, epoch) != epoch) binding.blocks_per_sm.clear();
  const abi::RegisterBudget registers = budget(*context, binding, shape);
  Attempt& attempt = attempt_for(*context, binding, registers);
  if (!attempt.decision.twin) return attempt.decision;
  if (attempt.attribute_epoch != epoch) {
    const ContextScope scope(context->driver(), context->handle());
    CUfunction twin = attempt.decision.twin->function;
    mirror_attributes(context->driver(), binding.original, twin);
    const auto cache = cache_preferences_->in(context->handle(), context->device().ordinal);
    if (cache) context->driver().set_cache_preference(twin, *cache);
    attempt.attribute_epoch = epoch;
  }
  quietly([&] { report_footprints(*context, binding.original, attempt, shape); });
  return attempt.decision;
}

void Kernel::report_footprints(const Context& context, CUfunction original, Attempt& attempt,
                               const LaunchShape& shape) {
  const LoadedTwin& twin = *attempt.decision.twin;
  const BlockShape key(shape.block_threads, shape.shared_bytes);
  if (attempt.footprints.size() == kMaxFootprints && !attempt.footprints.contains(key)) return;
  const auto [entry, is_new] = attempt.footprints.try_emplace(key);
  std::optional<abi::Footprints>& known = entry->second;
  if (is_new) {
    const RelaxedScope scope(context.driver(), context.handle());
    known = abi::Footprints{static_cast<uint32_t>(shape.block_threads), context.device().warp_slots,
                            footprint_of(context.driver(), original, shape),
                            footprint_of(context.driver(), twin.function, shape)};
  }
  if (!known || known->before.blocks_per_sm == 0) return;  // 0: it can't be launched.

  const uint64_t resident =
      uint64_t{known->after.blocks_per_sm} * context.device().multiprocessors.count;
  const bool begins_to_hold_back = known->holds_blocks_back == 0 &&
                                   known->after.blocks_per_sm < known->before.blocks_per_sm &&
                                   shape.grid_blocks > resident;
  if (begins_to_hold_back) known->holds_blocks_back = 1;
  if (is_new || begins_to_hold_back)
    context.client().send(abi::AddFootprints{twin.code().twin, *known});
}

const std::vector<Parameter>& Kernel::parameters(const Driver& driver, const KernelHandle& handle) {
  std::call_once(reads_parameters_, [&] {
    const RelaxedCapture relaxed(driver);
    const auto describe = [&](Parameter& next) {
      const size_t index = parameters_.size();
      return handle.is_kernel
                 ? driver.kernel_parameter.ok(reinterpret_cast<CUkernel>(handle.handle), index,
                                              &next.offset, &next.bytes)
                 : driver.function_parameter.ok(handle.handle, index, &next.offset, &next.bytes);
    };
    for (Parameter next; describe(next);) parameters_.push_back(next);
  });
  return parameters_;
}

void Kernel::tally(Client& client, const Decision& decision, uint64_t count) {
  const std::string_view detail = decision.detail ? *decision.detail : std::string_view();
  const std::lock_guard lock(mutex_);
  auto found = std::ranges::find_if(tallies_, [&](const Tally& each) {
    return each.outcome == decision.outcome && each.detail == detail;
  });
  if (found == tallies_.end()) {
    std::string text(detail);
    uint64_t* counter = &client.tally(name, decision.outcome, text);
    found = tallies_.insert(found, {decision.outcome, std::move(text), counter});
  }
  shared(*found->counter).fetch_add(count, std::memory_order_relaxed);
}

Kernel::Binding& Kernel::bind(const std::shared_ptr<Context>& context, const KernelHandle& handle) {
  for (Binding& binding : bindings_) {
    if (binding.context.lock() == context) return binding;
  }
  std::erase_if(bindings_, [](const Binding& binding) { return binding.context.expired(); });
  if (!image_) {
    const Decision unknown = refuse(Outcome::NoPtx, "its module was not seen being loaded");
    return bindings_.emplace_back(Binding{.context = context, .attempts = {{0, unknown}}});
  }

  const Driver& driver = context->driver();
  const RelaxedScope scope(driver, context->handle());
  Binding binding{.context = context, .original = loaded_function(driver, handle)};
  binding.registers = attribute_of(driver, binding.original, CU_FUNC_ATTRIBUTE_NUM_REGS);
  binding.ptx_sm = attribute_of(driver, binding.original, CU_FUNC_ATTRIBUTE_PTX_VERSION);
  quietly([&] {
    binding.has_local_memory =
        attribute_of(driver, binding.original, CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES) != 0;
  });
  return bindings_.emplace_back(std::move(binding));
}

abi::RegisterBudget Kernel::budget(const Context& context, Binding& binding,
                                   const LaunchShape& shape) {
  if (binding.original == nullptr) return {};
  const auto [known, is_new] =
      binding.blocks_per_sm.try_emplace({shape.block_threads, shape.shared_bytes}, 0);
  if (is_new) {
    const ContextScope scope(context.driver(), context.handle());
    int blocks = 0;
    if (context.driver().occupancy.ok(&blocks, binding.original,
                                      static_cast<int>(shape.block_threads), shape.shared_bytes)) {
      known->second = blocks;
    }
  }
  return register_budget(context.device().multiprocessors, {binding.registers, shape.block_threads,
                                                            shape.grid_blocks, known->second});
}

Kernel::Attempt& Kernel::attempt_for(Context& context, Binding& binding,
                                     const abi::RegisterBudget& budget) {
  for (Attempt& attempt : binding.attempts) {
    if (attempt.decision.twin && attempt.decision.twin->registers <= budget.limit) return attempt;
  }
  for (Attempt& attempt : binding.attempts) {
    // A failure is final, unless it was for lack of registers and this launch allows more.
    if (!attempt.decision.twin && (attempt.decision.outcome != Outcome::Registers ||
                                   attempt.register_limit >= budget.limit)) {
      return attempt;
    }
  }
  Decision decision = build(context, binding, budget);
  if (decision.twin && decision.twin->registers > budget.limit) {
    const uint32_t registers = decision.twin->registers;
    binding.attempts.push_back({budget.limit, std::move(decision)});  // Another launch may suit it.
    decision = refuse(Outcome::Registers, "it needs " + std::to_string(registers) +
                                              " registers and the launch has room for " +
                                              std::to_string(budget.limit));
  }
  return binding.attempts.emplace_back(Attempt{budget.limit, std::move(decision)});
}

Decision Kernel::build(Context& context, Binding& binding, const abi::RegisterBudget& budget) {
  Decision decision;
  try {
    if (!binding.unloaded.contains(budget.limit)) {
      const auto now = Clock::now();
      if (now < binding.next_poll) throw CannotProbe(Outcome::Assembling, "");
      Client& client = context.client();
      image_->send(client);
      abi::TwinCode code = client.ask(abi::BuildTwin{
          name, image_->id, context.device().sm, binding.ptx_sm, budget, has_own_twin_,
          client.settings().max_overhead == 0, binding.has_local_memory});
      if (code.outcome == Outcome::Assembling) {
        binding.next_poll = now + kPollInterval;
        throw CannotProbe(Outcome::Assembling, "");
      }
      if (code.outcome != Outcome::Probed) return refuse(code.outcome, code.detail);
      binding.unloaded[budget.limit] = std::make_shared<ReceivedTwin>(client, std::move(code));
    }
    const RelaxedScope scope(context.driver(), context.handle());
    decision.twin = load_twin(context, binding.unloaded.at(budget.limit), name, *image_);
  } catch (const Stalled&) {
    throw;
  } catch (const std::exception& error) {
    decision = Decision::of(error);
    // These are not remembered, so a later launch tries again.
    if (decision.outcome == Outcome::Busy || decision.outcome == Outcome::Assembling) throw;
  }
  binding.unloaded.erase(budget.limit);
  return decision;
}

CUfunction loaded_function(const Driver& driver, const KernelHandle& handle) {
  if (handle.is_kernel)
    return driver.kernel_function.get<CUfunction>(reinterpret_cast<CUkernel>(handle.handle));
  driver.load_function(handle.handle);  // Enumerated functions are loaded lazily.
  return handle.handle;
}

}  // namespace ptxprobe::agent
