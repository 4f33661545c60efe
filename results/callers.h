// Which of the user's lines a result belongs to, as people and programs are told.
#pragma once

#include <string>

#include "results/location.h"
#include "support/json.h"

namespace ptxprobe {

/// "train.py:12 aten::mul in layers.3", or as much of that as is known.
std::string caller_text(const abi::Stack& stack);

/// How the program got to `shown`: "aten::mul in layers.3; called from model.py:20, train.py:40".
std::string context_text(const abi::Stack& stack, const Location& shown);

/// A finding's `where`.
Json where_json(const abi::Stack& stack, const Location& shown);

}  // namespace ptxprobe
