#include "injector/rewrite/host_module.h"

#include "injector/rewrite/static_variables.h"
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

}  // namespace ptxprobe::injector
