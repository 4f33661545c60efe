#include "lifter/joined_module.h"

#include <fmt/format.h>

namespace ptxprobe::lifter {
namespace {

using Renames = std::map<std::string, std::string>;

void rename(ptxparse::Operand& operand, const Renames& names) {
  if (const auto found = names.find(operand.name); found != names.end())
    operand.name = found->second;
  for (ptxparse::Operand& element : operand.elements) rename(element, names);
}

void rename(ptxparse::Function& function, const Renames& names,
            const std::map<uint32_t, uint32_t>& files) {
  for (ptxparse::Statement& statement : function.body) {
    if (auto* instruction = std::get_if<ptxparse::Instruction>(&statement)) {
      for (ptxparse::Operand& operand : instruction->operands) rename(operand, names);
    } else if (auto* loc = std::get_if<ptxparse::Loc>(&statement)) {
      loc->point.file = files.at(loc->point.file);
      if (loc->inlined_at) loc->inlined_at->file = files.at(loc->inlined_at->file);
    }
  }
}

}  // namespace

void JoinedModule::add(ptxparse::Module module, size_t cubin) {
  if (joined_.items.empty() || module.targets > joined_.targets) joined_.targets = module.targets;
  joined_.version = std::max(joined_.version, module.version);
  joined_.address_size = module.address_size;
  const auto is_new = [&](const std::string& name) {
    return owners_.try_emplace(name, cubin).second;
  };

  Renames names;
  std::map<uint32_t, uint32_t> files;
  for (const ptxparse::Item& item : module.items) {
    if (const auto* file = std::get_if<ptxparse::FileDirective>(&item)) {
      const auto [entry, is_first] = files_.try_emplace(file->path, files_.size() + 1);
      files[file->index] = entry->second;
      if (is_first) joined_.items.emplace_back(ptxparse::FileDirective{entry->second, file->path});
    } else if (const auto* variable = std::get_if<ptxparse::Variable>(&item)) {
      const auto owner = owners_.find(variable->name);
      if (owner != owners_.end() && owner->second != cubin)
        names[variable->name] = fmt::format("{}${}", variable->name, cubin);
    }
  }
  for (ptxparse::Item& item : module.items) {
    std::string name;
    if (auto* variable = std::get_if<ptxparse::Variable>(&item)) {
      if (names.contains(variable->name)) variable->name = names[variable->name];
      for (ptxparse::Operand& initial : variable->initializer) rename(initial, names);
      name = variable->name;
    } else if (auto* function = std::get_if<ptxparse::Function>(&item)) {
      rename(*function, names, files);
      name = function->name;
    } else if (const auto* section = std::get_if<ptxparse::Section>(&item)) {
      name = section->name;
    }
    if (!name.empty() && is_new(name)) joined_.items.push_back(std::move(item));
  }
}

}  // namespace ptxprobe::lifter
