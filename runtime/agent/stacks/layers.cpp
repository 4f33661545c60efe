#include "runtime/agent/stacks/layers.h"

#include <algorithm>
#include <ranges>

#include "runtime/agent/stacks/python_frames.h"

namespace ptxprobe::agent {
namespace {

constexpr size_t kMostNames = size_t{1} << 16;

std::string dotted(const std::string& first, const std::string& second) {
  return first.empty() ? second : first + '.' + second;
}

}  // namespace

void Layers::adopt(const void* parent, const void* child, std::string name) {
  names_.clear();
  std::vector<Link>& links = parents_[child];
  if (const auto known = std::ranges::find(links, parent, &Link::parent); known != links.end()) {
    known->name = std::move(name);
    return;
  }
  links.push_back({parent, std::move(name)});
  children_[parent].push_back(child);
}

void Layers::forget(const void* module) {
  names_.clear();
  if (const auto children = children_.extract(module)) {
    for (const void* child : children.mapped())
      std::erase_if(parents_[child], [&](const Link& link) { return link.parent == module; });
  }
  if (const auto parents = parents_.extract(module)) {
    for (const Link& link : parents.mapped()) std::erase(children_[link.parent], module);
  }
}

std::string Layers::path(const void* ancestor, const void* module,
                         std::vector<const void*>& seen) const {
  const auto links = parents_.find(module);
  if (links == parents_.end() || std::ranges::count(seen, module) != 0) return {};
  seen.push_back(module);
  const auto direct = std::ranges::find(links->second, ancestor, &Link::parent);
  if (direct != links->second.end()) return direct->name;
  for (const Link& link : links->second) {
    const std::string above = path(ancestor, link.parent, seen);
    if (!above.empty() || ancestor == nullptr) return dotted(above, link.name);
  }
  return {};
}

const Layers::Name& Layers::name_of(std::span<const void* const> running) {
  StackKey key;
  for (const void* module : running) key.add(module);
  key.add(class_name_of(running.front()));
  if (names_.size() == kMostNames) names_.clear();
  const auto [entry, is_new] = names_.try_emplace(key.bits());
  if (!is_new) return entry->second;

  // A module with several parents is named by the one that has called it.
  std::string name;
  const void* caller = nullptr;
  for (const void* module : running | std::views::reverse) {
    if (module == caller) continue;
    std::vector<const void*> seen;
    const std::string inner = caller != nullptr ? path(caller, module, seen) : "";
    seen.clear();
    const std::string whole = inner.empty() ? path(nullptr, module, seen) : dotted(name, inner);
    if (!whole.empty()) name = whole;  // One that a layer makes on the fly counts as that layer.
    caller = module;
  }
  if (name.empty()) name = class_name_of(running.front());
  if (name == "OptimizedModule") name.clear();  // What torch.compile wraps a model in.
  return entry->second = {name, std::hash<std::string>()(name)};
}

}  // namespace ptxprobe::agent
