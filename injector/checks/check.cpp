#include "injector/checks/check.h"

#include <fmt/format.h>

#include "injector/plan/planning.h"

namespace ptxprobe::injector {

CheckPlan::CheckPlan(const KernelSites& kernel_sites, const probes::Spec& spec, uint32_t probe,
                     const TwinOptions& twin_options, Plan& plan)
    : sites(kernel_sites),
      options(twin_options),
      needs(plan.needs),
      probe_(spec.probes[probe]),
      plan_(plan),
      table_{probe, static_cast<abi::Check>(probe_.check.value())} {}

CodeSite CheckPlan::site_at(size_t function, size_t statement) const {
  const FunctionView& view = slice.functions[function];
  return {.point = probes::AttachPoint::Instruction,
          .id = static_cast<uint32_t>(sites.all().size() + table_.sites.size()),
          .function = function,
          .block = view.cfg.block_of(statement),
          .statement = statement,
          .origin = statement,
          .instruction = view.instruction(statement)};
}

uint32_t CheckPlan::add_site(size_t function, size_t statement, abi::CheckSite site) {
  constexpr size_t kMostSites = (1U << abi::kCheckSiteBits) - 1;
  const CodeSite own = site_at(function, statement);
  const Facts facts(sites, own);
  const auto key = [&](size_t index) { return probes::specialise(probe_.by[index].expr, facts); };
  site.location = key(info(probe_.check.value()).location_key()).text;
  site.file = key(1).text;
  const probes::SiteValue line = key(2);
  site.line = line.terms.empty() ? 0 : line.terms.front().bits;

  const auto [chain, is_new_chain] = chains_.try_emplace(facts.chain(), plan_.table.chains.size());
  if (is_new_chain) plan_.table.chains.push_back(chain->first);
  abi::Site described = facts.describe(table_.probe);
  described.chain = chain->second;
  // In a huge kernel with no lines, the later instructions go by their opcodes alone.
  const bool is_crowded = table_.sites.size() > kMostSites - kMostSites / 8;
  const std::string place =
      fmt::format("{} {} {}", is_crowded ? "" : site.location, site.name, site.loop);
  const auto [number, is_new] = numbers_.try_emplace(
      {described.chain, described.opcode, site.role, place}, table_.sites.size() + 1);
  if (!is_new) return number->second;
  if (table_.sites.size() == kMostSites) {
    throw Refusal(abi::Outcome::UnsupportedPtx,
                  fmt::format("probe {} has over {} sites in it", probe_.name, kMostSites));
  }
  site.site = plan_.table.sites.size();
  plan_.table.sites.push_back(std::move(described));
  table_.sites.push_back(std::move(site));
  return number->second;
}

void CheckPlan::add_gap(size_t function, size_t statement, const std::string& cause) {
  const CodeSite own = site_at(function, statement);
  ++gaps_.try_emplace(cause, Facts(sites, own).describe(table_.probe), 0).first->second.second;
}

void CheckPlan::finish(std::shared_ptr<const Check> check) {
  for (const auto& [cause, found] : gaps_)
    plan_.gaps.push_back(gap_message(probe_.name, found.first, found.second, cause));
  if (!check) {
    std::erase_if(plan_.table.sites,
                  [&](const abi::Site& site) { return site.probe == table_.probe; });
    return;
  }
  needs.checks.checks |= 1U << static_cast<uint32_t>(table_.check);
  ++plan_.table.cells.checks;
  plan_.table.checks.push_back(std::move(table_));
  plan_.checks.push_back(std::move(check));
}

void plan_check(const KernelSites& sites, const probes::Spec& spec, uint32_t probe,
                const TwinOptions& options, Plan& plan) {
  constexpr std::array kPlanners = {plan_nan, plan_bounds, plan_races, plan_hang};
  CheckPlan own(sites, spec, probe, options, plan);
  own.finish(kPlanners.at(static_cast<size_t>(spec.probes[probe].check.value()))(own));
}

}  // namespace ptxprobe::injector
