#include "injector/analysis/module_index.h"

#include <algorithm>

namespace ptxprobe::injector {

using namespace ptxparse;

void ModuleIndex::add(Places& places, const std::string& name, size_t place, bool replaces) {
  has_percent_ |= name.starts_with('%');
  const auto [entry, is_new] = places.try_emplace(name, place);
  if (!is_new && replaces) entry->second = place;
}

void ModuleIndex::catch_up() {
  std::vector<const Alias*> aliases;
  for (; seen_ < module_.items.size(); ++seen_) {
    const Item& item = module_.items[seen_];
    if (const auto* function = std::get_if<Function>(&item)) {
      add(functions_, function->name, seen_, function->is_definition);
    } else if (const auto* variable = std::get_if<Variable>(&item)) {
      add(variables_, variable->name, seen_, variable->linkage != Linkage::kExtern);
      if (variable->space == Space::kShared && variable->linkage == Linkage::kExtern) {
        dynamic_shared_.push_back(seen_);
      }
      if (!bank_offset_ && !variable->initializer.empty() &&
          names_constant(variable->initializer[0])) {
        bank_offset_ = seen_;
      }
    } else if (const auto* alias = std::get_if<Alias>(&item)) {
      aliases.push_back(alias);
    } else if (std::holds_alternative<FileDirective>(item)) {
      files_.items.push_back(item);
    }
  }
  for (const Alias* alias : aliases) {
    if (const auto target = functions_.find(alias->target); target != functions_.end()) {
      add(functions_, alias->name, target->second, true);
    } else {
      functions_.erase(alias->name);
    }
  }
}

bool ModuleIndex::names_constant(const Operand& initializer) const {
  const Variable* named =
      initializer.kind == OperandKind::kName ? find_variable(initializer.name) : nullptr;
  return (named != nullptr && named->space == Space::kConst) ||
         std::ranges::any_of(initializer.elements,
                             [&](const Operand& part) { return names_constant(part); });
}

std::vector<const Variable*> ModuleIndex::dynamic_shared() const {
  std::vector<const Variable*> arrays;
  arrays.reserve(dynamic_shared_.size());
  for (const size_t place : dynamic_shared_)
    arrays.push_back(&std::get<Variable>(module_.items[place]));
  return arrays;
}

const Variable* ModuleIndex::bank_offset() const {
  return bank_offset_ ? &std::get<Variable>(module_.items[*bank_offset_]) : nullptr;
}

const Function* ModuleIndex::find_function(std::string_view name) const {
  const auto found = functions_.find(name);
  return found == functions_.end() ? nullptr : &std::get<Function>(module_.items[found->second]);
}

const Variable* ModuleIndex::find_variable(std::string_view name) const {
  const auto found = variables_.find(name);
  return found == variables_.end() ? nullptr : &std::get<Variable>(module_.items[found->second]);
}

}  // namespace ptxprobe::injector
