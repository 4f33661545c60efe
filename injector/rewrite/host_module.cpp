#include "injector/rewrite/host_module.h"

#include <algorithm>
#include <iterator>

#include "ptxparse/names.h"
#include "ptxparse/printer.h"

namespace ptxprobe::injector {
namespace {

using namespace ptxparse;

/// An unknown directive is printed as it is written.
void print_body(Function& function) {
  constexpr std::string_view kOpening = "\n{\n\t";
  constexpr std::string_view kClosing = "\n}\n";
  if (function.body.size() < 2 || std::holds_alternative<Label>(function.body.front())) return;
  const std::string text = print(function);
  const size_t start = text.find(kOpening) + kOpening.size();
  function.body = std::vector<Statement>();
  function.body.emplace_back(
      UnknownDirective{text.substr(start, text.size() - start - kClosing.size())});
}

bool is_static(const Statement& statement) {
  const auto* variable = std::get_if<Variable>(&statement);
  return variable != nullptr &&
         (variable->space == Space::kGlobal || variable->space == Space::kConst);
}

/// Appends the function's static variables to `items`.
void hoist(Function& function, const std::string& stem, std::vector<Item>& items) {
  const Function original = function;
  const SymbolTable symbols(original);
  function.body.clear();
  for (size_t at = 0; at < original.body.size(); ++at) {
    Statement statement = original.body[at];
    mutate_names(statement, [&](std::string& name, NameRole role) {
      const size_t declaration = role == NameRole::kUse ? symbols.resolve(name, at).statement : at;
      if (declaration == Symbol::kSignature || !is_static(original.body[declaration])) return;
      const std::string& own = std::get<Variable>(original.body[declaration]).name;
      name =
          stem + std::to_string(declaration) + '_' + name.substr(own.size());  // Keeps 7 of v<9>.
    });
    if (is_static(statement)) {
      items.emplace_back(std::get<Variable>(std::move(statement)));
    } else {
      function.body.push_back(std::move(statement));
    }
  }
}

}  // namespace

const ModuleIndex& HostModule::index() {
  index_->catch_up();
  return *index_;
}

void HostModule::hoist_static_variables() {
  const size_t before = module_.items.size();
  const bool moves_known_items = hoisted_ < index_->size();
  injector::hoist_static_variables(module_, hoisted_);
  hoisted_ = module_.items.size();
  if (hoisted_ != before && moves_known_items) index_.emplace(module_);
}

void HostModule::print_added_bodies() {
  for (; printed_ < module_.items.size(); ++printed_) {
    auto* function = std::get_if<Function>(&module_.items[printed_]);
    if (function != nullptr && function->name.starts_with(kGeneratedPrefix)) print_body(*function);
  }
}

const Variable* find_static_variable(const Slice& slice) {
  for (const FunctionView& view : slice.functions) {
    const auto found = std::ranges::find_if(view.function.body, is_static);
    if (found != view.function.body.end()) return &std::get<Variable>(*found);
  }
  return nullptr;
}

void hoist_static_variables(Module& module, size_t first) {
  std::vector<Item>& items = module.items;
  const auto start = items.begin() + static_cast<std::ptrdiff_t>(first);
  std::vector<Item> rest(std::make_move_iterator(start), std::make_move_iterator(items.end()));
  items.erase(start, items.end());
  for (Item& item : rest) {
    auto* function = std::get_if<Function>(&item);
    if (function != nullptr && std::ranges::any_of(function->body, is_static)) {
      hoist(*function, "$ptxprobe_static_" + std::to_string(items.size()) + '_', items);
    }
    items.push_back(std::move(item));
  }
}

}  // namespace ptxprobe::injector
