// Liveness, one register at a time: from each use, walk back to the writes that reach it. The time
// is linear in the size of the result, where bit sets would cost blocks times registers.
#include "ptxparse/liveness.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <span>
#include <string>
#include <utility>

#include "ptxparse/diagnostic.h"
#include "ptxparse/facts.h"
#include "ptxparse/limits.h"

namespace ptxparse {
namespace {

/// 2i is a read by statement i, and 2i+1 a write that kills the value.
using Point = uint32_t;

bool is_read(Point point) { return point % 2 == 0; }

/// For each register, its reads and complete writes in order.
using Events = std::vector<std::vector<Point>>;

/// The carry flag counts as the register after the last.
Events collect_events(const Function& function, const SymbolTable& symbols,
                      const std::vector<RegisterId>& results) {
  const auto carry = static_cast<RegisterId>(symbols.register_count());
  Events events(size_t{carry} + 1);
  Point at = 0;
  const auto note = [&](RegisterId id, Point point) {
    if (id != kNoRegister) events[id].push_back(point);
  };
  const std::function<void(const std::string&)> read = [&](const std::string& name) {
    note(symbols.register_id(name, at), 2 * at);
  };
  const std::function<void(const Operand&)> write = [&](const Operand& operand) {
    if (operand.component.empty()) note(symbols.register_id(operand.name, at), 2 * at + 1);
  };
  for (; at < function.body.size(); ++at) {
    const auto* instruction = std::get_if<Instruction>(&function.body[at]);
    if (instruction == nullptr) continue;
    for_each_read(*instruction, read);
    if (reads_carry(*instruction)) note(carry, 2 * at);
    if (is_return(*instruction)) {
      for (const RegisterId id : results) note(id, 2 * at);
    }
    if (may_keep_old_values(*instruction) || !is_known_opcode(*instruction)) continue;
    for_each_write(*instruction, write);
    if (writes_carry(*instruction)) note(carry, 2 * at + 1);
  }
  return events;
}

std::vector<RegisterId> result_registers(const Function& function, const SymbolTable& symbols) {
  std::vector<RegisterId> results;
  for (RegisterId id = 0; id < symbols.register_count(); ++id) {
    for (const Variable& result : function.returns) {
      if (symbols.register_info(id).variable == &result) results.push_back(id);
    }
  }
  return results;
}

/// Finds where one register is live. Its marks are cleared block by block, so that a register
/// costs only the blocks that it touches.
class RangeFinder {
 public:
  using Ranges = std::vector<std::pair<Point, Point>>;

  explicit RangeFinder(const Cfg& cfg) : cfg_(cfg), marks_(cfg.size()) {}

  /// Sorted ranges that don't touch each other, valid until the next call.
  const Ranges& find(std::span<const Point> events, bool is_result) {
    for (const Point event : events) {
      const BlockId block = cfg_.block_of(event / 2);
      if (!is_read(event)) {
        mark(block, kWrites);
      } else if ((marks_[block] & kWrites) == 0) {
        mark_live_in(block);
      }
    }
    const auto last = static_cast<BlockId>(cfg_.size() - 1);
    if (is_result && cfg_.block(last).falls_off_end) mark_live_out(last);
    while (!pending_.empty()) {
      const BlockId block = pending_.back();
      pending_.pop_back();
      for (const BlockId from : cfg_.block(block).predecessors) mark_live_out(from);
    }

    ranges_.clear();
    sort_touched();
    for (const BlockId block : touched_) {
      add_ranges(cfg_.block(block), (marks_[block] & kLiveOut) != 0, events);
      marks_[block] = 0;
    }
    touched_.clear();
    return ranges_;
  }

 private:
  static constexpr uint8_t kWrites = 1;
  static constexpr uint8_t kLiveIn = 2;
  static constexpr uint8_t kLiveOut = 4;

  void mark(BlockId block, uint8_t flag) {
    if (marks_[block] == 0) touched_.push_back(block);
    marks_[block] |= flag;
  }

  void mark_live_in(BlockId block) {
    if ((marks_[block] & kLiveIn) != 0) return;
    mark(block, kLiveIn);
    pending_.push_back(block);
  }

  void mark_live_out(BlockId block) {
    mark(block, kLiveOut);
    if ((marks_[block] & kWrites) == 0) mark_live_in(block);
  }

  // For a register that is live nearly everywhere, a scan beats a sort.
  void sort_touched() {
    if (touched_.size() * 16 < marks_.size()) {
      std::ranges::sort(touched_);
      return;
    }
    touched_.clear();
    for (BlockId block = 0; block < marks_.size(); ++block) {
      if (marks_[block] != 0) touched_.push_back(block);
    }
  }

  /// Takes the block's events off the front of `events`.
  void add_ranges(const BasicBlock& block, bool live_out, std::span<const Point>& events) {
    auto start = static_cast<Point>(2 * block.begin);
    const auto end = static_cast<Point>(2 * block.end);
    for (; !events.empty() && events.front() < end; events = events.subspan(1)) {
      if (is_read(events.front())) {
        add(start, events.front());
      } else {
        start = events.front();
      }
    }
    if (live_out && start < end) add(start, end - 1);
  }

  void add(Point first, Point last) {
    if (!ranges_.empty() && first <= ranges_.back().second + 1) {
      ranges_.back().second = last;
    } else {
      ranges_.emplace_back(first, last);
    }
  }

  const Cfg& cfg_;
  std::vector<uint8_t> marks_;
  std::vector<BlockId> touched_;
  std::vector<BlockId> pending_;
  Ranges ranges_;
};

}  // namespace

Liveness::Liveness(const Function& function, const SymbolTable& symbols, const Cfg& cfg)
    : carry_(static_cast<RegisterId>(symbols.register_count())) {
  const std::vector<RegisterId> results = result_registers(function, symbols);
  const Events events = collect_events(function, symbols, results);
  RangeFinder finder(cfg);
  for (RegisterId id = 0; id <= carry_; ++id) {
    offsets_.push_back(static_cast<uint32_t>(ranges_.size()));
    for (const auto& [first, last] :
         finder.find(events[id], std::ranges::binary_search(results, id))) {
      if (ranges_.size() == kMaxLiveRanges) {
        fail(function.position,
             fmt::format("this function's registers are live in more than {} separate stretches",
                         kMaxLiveRanges));
      }
      ranges_.push_back({first, last, id});
    }
  }
  offsets_.push_back(static_cast<uint32_t>(ranges_.size()));
  build_index();
}

// An interval tree, so that live_at() need not look at every register.
void Liveness::build_index() {
  by_first_.assign(ranges_.begin(), ranges_.begin() + offsets_[carry_]);
  std::ranges::sort(by_first_, {}, &Range::first);
  const size_t leaves = std::bit_ceil(by_first_.size());
  max_last_.assign(2 * leaves, 0);
  for (size_t i = 0; i < by_first_.size(); ++i) max_last_[leaves + i] = by_first_[i].last;
  for (size_t node = leaves - 1; node > 0; --node) {
    max_last_[node] = std::max(max_last_[2 * node], max_last_[2 * node + 1]);
  }
}

std::vector<RegisterId> Liveness::live_at(size_t point) const {
  const size_t leaves = max_last_.size() / 2;
  const size_t started =
      std::ranges::upper_bound(by_first_, point, {}, &Range::first) - by_first_.begin();
  std::vector<RegisterId> live;
  std::vector<std::pair<size_t, size_t>> pending = {{1, leaves}};  // A node and its leaf count.
  while (!pending.empty()) {
    const auto [node, width] = pending.back();
    pending.pop_back();
    const size_t first_leaf = node * width - leaves;
    if (first_leaf >= started || max_last_[node] < point) continue;
    if (width == 1) {
      live.push_back(by_first_[first_leaf].id);
    } else {
      pending.emplace_back(2 * node, width / 2);
      pending.emplace_back(2 * node + 1, width / 2);
    }
  }
  std::ranges::sort(live);
  return live;
}

bool Liveness::is_live(RegisterId id, size_t point) const {
  if (id > carry_) return false;
  const auto begin = ranges_.begin() + offsets_[id];
  const auto end = ranges_.begin() + offsets_[id + 1];
  const auto found = std::ranges::lower_bound(begin, end, point, {}, &Range::last);
  return found != end && found->first <= point;
}

}  // namespace ptxparse
