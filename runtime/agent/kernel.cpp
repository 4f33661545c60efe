#include "runtime/agent/kernel.h"

#include <algorithm>

#include "runtime/agent/background.h"

namespace ptxprobe::agent {
namespace {

using abi::Outcome;

constexpr std::chrono::milliseconds kInquiryInterval{20};

Verdict refuse(Outcome outcome, const std::string& detail) {
  return {outcome, std::make_shared<const std::string>(detail)};
}

}  // namespace

Verdict Verdict::of(const std::exception& error) {
  if (dynamic_cast<const Detached*>(&error) != nullptr) return {Outcome::Detached};
  const auto* refusal = dynamic_cast<const Refusal*>(&error);
  return refuse(refusal != nullptr ? refusal->outcome : Outcome::DriverError, error.what());
}

Outcome Kernel::select(Session& session, const Driver& driver) {
  const std::lock_guard lock(mutex_);
  const uint32_t generation = session.generation();
  if (generation_ == generation) return selection_;
  if (!generation_ && image_) {
    const RelaxedCapture relaxed(driver);
    quietly([&] { has_own_twin_ = image_->has_kernel(driver, abi::own_twin_name(name_)); });
  }
  try {
    selection_ = session.ask(abi::Select{name_, has_own_twin_}).outcome;
  } catch (const Stalled&) {
    return Outcome::Detached;  // The next launch asks again.
  } catch (const Detached&) {
    selection_ = Outcome::Detached;
  }
  generation_ = generation;
  bindings_.clear();  // A twin that still has results lives on in its context's backlog.
  return selection_;
}

void Kernel::drop_stale_twins(uint32_t generation) {
  // If it is busy it is being launched, and the next launch drops them.
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (lock && generation_ != generation) bindings_.clear();
}

Verdict Kernel::choose(const std::shared_ptr<Context>& context, const KernelHandle& handle,
                       const LaunchShape& shape) {
  const std::lock_guard lock(mutex_);
  Binding& binding = bind(context, handle);
  const uint64_t epoch = attribute_epoch_;
  if (std::exchange(binding.attribute_epoch, epoch) != epoch) binding.blocks_per_sm.clear();
  const abi::RegisterBudget registers = budget(*context, binding, shape);
  Attempt& attempt = attempt_for(*context, binding, registers);
  if (attempt.verdict.twin && attempt.attribute_epoch != epoch) {
    const ContextScope scope(context->driver(), context->handle());
    mirror_attributes(context->driver(), binding.original, attempt.verdict.twin->function);
    if (const auto cache = cache_preferences_.in(context->handle(), context->device().ordinal)) {
      context->driver().set_cache_preference(attempt.verdict.twin->function, *cache);
    }
    attempt.attribute_epoch = epoch;
  }
  if (const Twin* twin = attempt.verdict.twin.get()) {
    quietly([&] {
      const auto news = attempt.footprints.news(*context, binding.original, twin->function, shape);
      if (news) context->session().tell(abi::AddFootprints{twin->lease->twin(), *news});
    });
  }
  return attempt.verdict;
}

void Kernel::tally(Session& session, const Verdict& verdict, uint64_t launches) {
  const std::string_view detail = verdict.detail ? *verdict.detail : std::string_view();
  const std::lock_guard lock(mutex_);
  auto found = std::ranges::find_if(tallies_, [&](const Tally& each) {
    return each.outcome == verdict.outcome && each.detail == detail;
  });
  if (found == tallies_.end()) {
    std::string text(detail);
    uint64_t* counter = &session.tally(name_, verdict.outcome, text);
    found = tallies_.insert(found, {verdict.outcome, std::move(text), counter});
  }
  shared(*found->counter).fetch_add(launches, std::memory_order_relaxed);
}

Kernel::Binding& Kernel::bind(const std::shared_ptr<Context>& context, const KernelHandle& handle) {
  for (Binding& binding : bindings_) {
    if (binding.context.lock() == context) return binding;
  }
  std::erase_if(bindings_, [](const Binding& binding) { return binding.context.expired(); });
  if (!image_) {
    const Verdict unknown = refuse(Outcome::NoPtx, "its module was not seen being loaded");
    return bindings_.emplace_back(Binding{.context = context, .attempts = {{0, unknown}}});
  }

  const Driver& driver = context->driver();
  const ContextScope scope(driver, context->handle());
  const RelaxedCapture relaxed(driver);
  Binding binding{.context = context, .original = handle.handle};
  if (handle.is_kernel) {
    driver.kernel_function.must(&binding.original, reinterpret_cast<CUkernel>(handle.handle));
  } else {
    driver.load_function(binding.original);  // Enumerated functions are loaded lazily.
  }
  const auto get = [&](CUfunction_attribute attribute) {
    int value = 0;
    driver.function_attribute.must(&value, attribute, binding.original);
    return static_cast<uint32_t>(value);
  };
  binding.registers = get(CU_FUNC_ATTRIBUTE_NUM_REGS);
  binding.ptx_sm = get(CU_FUNC_ATTRIBUTE_PTX_VERSION);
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
    if (attempt.verdict.twin && attempt.verdict.twin->registers <= budget.limit) return attempt;
  }
  for (Attempt& attempt : binding.attempts) {
    // Only a refusal for want of registers can turn out otherwise, and only with more of them.
    if (!attempt.verdict.twin &&
        (attempt.verdict.outcome != Outcome::Registers || attempt.register_limit >= budget.limit)) {
      return attempt;
    }
  }
  Verdict verdict = build(context, binding, budget);
  if (verdict.twin && verdict.twin->registers > budget.limit) {
    const uint32_t registers = verdict.twin->registers;
    binding.attempts.push_back({budget.limit, std::move(verdict)});  // Another launch may suit it.
    verdict = refuse(Outcome::Registers, "it needs " + std::to_string(registers) +
                                             " registers and the launch has room for " +
                                             std::to_string(budget.limit));
  }
  return binding.attempts.emplace_back(Attempt{budget.limit, std::move(verdict)});
}

Verdict Kernel::fetch(Context& context, Binding& binding, const abi::RegisterBudget& budget) {
  if (binding.unloaded.contains(budget.limit)) return {};
  const auto now = std::chrono::steady_clock::now();
  if (now < binding.next_inquiry) throw Refusal(Outcome::Assembling, "");
  Session& session = context.session();
  image_->send(session);
  abi::TwinCode code = session.ask(abi::BuildTwin{
      name_, image_->id(), context.device().sm, binding.ptx_sm, budget, has_own_twin_,
      session.settings().max_overhead == 0, has_local_memory(context, binding.original)});
  if (code.outcome == Outcome::Assembling) {
    binding.next_inquiry = now + kInquiryInterval;
    throw Refusal(Outcome::Assembling, "");
  }
  if (code.outcome != Outcome::Probed) return refuse(code.outcome, code.detail);
  auto lease = std::make_shared<TwinLease>(session, code.twin);
  binding.unloaded.emplace(budget.limit, ReceivedTwin{std::move(code), std::move(lease)});
  return {};
}

Verdict Kernel::build(Context& context, Binding& binding, const abi::RegisterBudget& budget) {
  Verdict verdict;
  try {
    verdict = fetch(context, binding, budget);
    if (verdict.outcome != Outcome::Probed) return verdict;
    const ContextScope scope(context.driver(), context.handle());
    const RelaxedCapture relaxed(context.driver());
    verdict.twin = load_twin(context, binding.unloaded.at(budget.limit), name_, *image_);
  } catch (const Stalled&) {
    throw;
  } catch (const std::exception& error) {
    verdict = Verdict::of(error);
    // These are no attempt: a later launch tries again.
    if (verdict.outcome == Outcome::Busy || verdict.outcome == Outcome::Assembling) throw;
  }
  binding.unloaded.erase(budget.limit);
  return verdict;
}

}  // namespace ptxprobe::agent
