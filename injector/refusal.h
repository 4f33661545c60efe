// How the injector declines a kernel.
#pragma once

#include <stdexcept>
#include <string>
#include <vector>

#include "ptxparse/ast.h"
#include "runtime/abi/outcome.h"

namespace ptxprobe::injector {

/// The kernel cannot be probed safely and must run as it is. what() is the detail.
class Refusal : public std::runtime_error {
 public:
  Refusal(abi::Outcome outcome, const std::string& detail, ptxparse::Position position = {})
      : std::runtime_error(detail), outcome_(outcome), position_(position) {}

  abi::Outcome outcome() const { return outcome_; }
  /// In the PTX text; zero if the cause has no one place.
  ptxparse::Position position() const { return position_; }

 private:
  abi::Outcome outcome_;
  ptxparse::Position position_;
};

/// No probe has a site in the kernel.
class NoSites : public Refusal {
 public:
  NoSites(const std::string& detail, std::vector<std::string> gaps)
      : Refusal(abi::Outcome::NoSites, detail), gaps_(std::move(gaps)) {}

  /// The instructions that might have been sites, but that a probe cannot judge.
  const std::vector<std::string>& gaps() const { return gaps_; }

 private:
  std::vector<std::string> gaps_;
};

}  // namespace ptxprobe::injector
