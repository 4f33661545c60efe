#include "runtime/agent/checks/buffers.h"

#include <algorithm>

#include "runtime/agent/agent.h"

namespace ptxprobe::agent {
namespace {

/// Words outside this range are no addresses of a process.
constexpr uint64_t kLowestAddress = 1 << 16;
constexpr uint64_t kHighestAddress = uint64_t{1} << 57;
/// A launch's list has a note on each buffer of its table if it is this short.
constexpr size_t kMostNotedBuffers = 256;

uint32_t length_below(const abi::BufferNote& note) {
  return std::min<uint64_t>(note.bytes, UINT32_MAX);
}

abi::Extent extent_of(const Pointee& pointee) {
  const abi::BufferNote& note = pointee.buffer->note;
  return {note.begin, pointee.is_freed ? 0 : note.bytes, note.bytes, pointee.below};
}

uint64_t begin_of(const Pointee& pointee) { return pointee.buffer->note.begin; }

/// Keeps the first of those with one buffer.
void sort_by_address(Pointees& all) {
  std::ranges::stable_sort(all, {}, begin_of);
  all.erase(std::ranges::unique(all, {}, begin_of).begin(), all.end());
}

/// The index of the one of `sorted` that holds the address; or their number.
size_t index_holding(const Pointees& sorted, uint64_t address) {
  const auto next = std::ranges::upper_bound(sorted, address, {}, begin_of);
  const bool is_held = next != sorted.begin() && address < std::prev(next)->buffer->end();
  return is_held ? next - sorted.begin() - 1 : sorted.size();
}

std::vector<abi::Extent> table_of(const Pointees& sorted) {
  std::vector<abi::Extent> table(1);
  for (const Pointee& pointee : sorted) {
    abi::Extent extent = extent_of(pointee);
    if (table.back().bytes != 0 && table.back().begin + table.back().bytes == extent.begin)
      extent.below = length_below({.bytes = table.back().bytes});
    if (pointee.buffer->is_padded()) extent.handle = abi::kHandleBase + table.size();
    table.push_back(extent);
  }
  return table;
}

}  // namespace

Buffers::Buffers(Agent& agent)
    : agent_(agent),
      is_following_(agent.needs(abi::Need::Buffers)),
      notes_extents_(may_need(abi::Need::Buffers)),
      places_(agent.stacks),
      has_untracked_(agent.process.buffers.has_untracked),
      mutex_(agent.process.buffers.mutex),
      tensors_(agent.process.buffers.tensors),
      allocations_(agent.process.buffers.allocations) {}

uint32_t Buffers::place_here(abi::PlaceKind kind, const char* name) {
  if (!is_following_) return abi::kEarlierPlace;
  uint32_t place = 0;
  quietly(
      [&] { place = places_.number_of(kind, name, HostStacks::get().take(), agent_.client()); });
  return place;
}

void Buffers::add(Buffer::Kind kind, uint64_t address, uint64_t bytes, uint64_t room) {
  if (!notes_extents_ || bytes == 0) return;
  const uint32_t place = place_here(abi::PlaceKind::Allocation, "");
  const bool is_tensor = kind == Buffer::Kind::Tensor;
  quietly([&] {
    const std::lock_guard lock(mutex_);
    tensors_.clear(address, address + std::max(bytes, room));
    (is_tensor ? tensors_ : allocations_)
        .add({kind, {address, bytes, abi::kNoArgument, place, 0, 0, 0, 0, 0, is_tensor}});
  });
}

void Buffers::add_variable(uint64_t address, uint64_t bytes) {
  quietly([&] {
    const std::lock_guard lock(mutex_);
    const auto known = allocations_.holding(address);
    if (bytes != 0 && (!known || known->is_freed || known->end() != address + bytes))
      allocations_.add({Buffer::Kind::Unpadded, {address, bytes}});
  });
}

void Buffers::free(bool is_tensor, uint64_t address, uint64_t bytes) {
  if (!notes_extents_) return;
  const uint32_t place = place_here(abi::PlaceKind::Allocation, "");
  quietly([&] {
    const std::lock_guard lock(mutex_);
    if (is_tensor) return tensors_.free(address, 0, place);
    allocations_.free(address, bytes, place);
    if (const auto freed = allocations_.holding(address); freed && freed->is_freed)
      tensors_.clear(freed->note.begin, freed->end());
  });
}

void Buffers::note_transfer(const char* function, uint64_t to, uint64_t from) {
  if (!is_following_) return;
  quietly([&] {
    std::unique_lock lock(mutex_);
    const Pointee target = find(to, nullptr);
    const Pointee source = find(from, nullptr);
    if (!target.buffer) return;
    lock.unlock();
    using enum abi::PlaceKind;
    const uint32_t place = place_here(from == 0       ? Fill
                                      : source.buffer ? Copy
                                                      : CopyFromHost,
                                      function);
    lock.lock();
    abi::BufferNote& note = target.buffer->note;
    add_flows(note, place);
    if (source.buffer) add_flows(source.buffer->note, place);
    note.written_at = place;
    note.given_at = 0;
  });
}

void Buffers::add_flows(const abi::BufferNote& from, uint32_t to) {
  places_.add_flow(from.written_at, to, agent_.client());
  places_.add_flow(from.given_at, to, agent_.client());
}

Pointee Buffers::find(uint64_t pointer, const Pointees* captured) const {
  if (pointer < kLowestAddress || pointer >= kHighestAddress) return {};
  if (captured != nullptr) {
    const auto known = std::ranges::find(*captured, pointer, &Pointee::pointer);
    if (known != captured->end()) return *known;
  }
  for (const BufferMap* map : {&tensors_, &allocations_}) {
    if (map == &tensors_ && captured != nullptr) continue;
    const std::shared_ptr<Buffer> own = map->holding(pointer);
    const bool may_be_end = !own || own->note.begin == pointer;
    const std::shared_ptr<Buffer> before = may_be_end ? map->live_up_to(pointer) : nullptr;
    if (own) return {pointer, 0, own, own->is_freed, before ? length_below(before->note) : 0};
    if (before) return {pointer, 0, before};
  }
  return {};
}

Pointees Buffers::find_all(const ArgumentWords& words, const Pointees* captured) const {
  Pointees all;
  words.for_each([&](uint32_t argument, uint64_t value) {
    if (Pointee found = find(value, captured); found.buffer)
      all.emplace_back(std::move(found)).argument = argument;
  });
  return all;
}

Pointee Buffers::find_surely(uint64_t pointer, const Pointees* captured) {
  Pointee found = find(pointer, captured);
  // The agent's own memory may lie where the program's was freed, so the driver is asked only if
  // the program has some that no hook has seen.
  const bool is_sure = found.buffer ? !found.is_freed || !has_untracked_ ||
                                          found.buffer->kind != Buffer::Kind::Allocation
                                    : pointer < kLowestAddress;
  if (is_sure) return found;
  uint64_t begin = 0;
  size_t bytes = 0;
  std::array names = {CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, CU_POINTER_ATTRIBUTE_RANGE_SIZE};
  std::array<void*, 2> values = {&begin, &bytes};
  if (!agent_.driver.pointer_attributes.ok(names.size(), names.data(), values.data(), pointer) ||
      pointer - begin >= bytes)
    return found;
  return {pointer, 0, std::make_shared<Buffer>(Buffer{Buffer::Kind::Unpadded, {begin, bytes}})};
}

Pointees Buffers::all_buffers(bool has_tensors, bool has_freed) const {
  Pointees all;
  const auto add_from = [&](const BufferMap& map, bool skips_pools) {
    for (const auto& [address, buffer] : map.entries()) {
      if ((has_freed || !buffer->is_freed) && !(skips_pools && tensors_.has_any_in(*buffer)))
        all.push_back({address, abi::kNoArgument, buffer, buffer->is_freed});
    }
  };
  if (has_tensors) add_from(tensors_, false);
  add_from(allocations_, has_tensors);
  sort_by_address(all);
  return all;
}

Pointees Buffers::capture(const ArgumentWords& words) {
  const std::lock_guard lock(mutex_);
  Pointees all = find_all(words, nullptr);
  std::erase_if(all, [](const Pointee& own) { return own.buffer->kind != Buffer::Kind::Tensor; });
  return all;
}

uint32_t Buffers::place_of_launch(const Kernel& kernel, bool is_checked, const HostStack& stack) {
  using enum abi::PlaceKind;
  return places_.number_of(is_checked ? CheckedLaunch : UncheckedLaunch, kernel.name, stack,
                           agent_.client());
}

LaunchBuffers Buffers::describe(const ArgumentWords& words, const Pointees* captured,
                                const abi::LaunchNeeds& twin) {
  using abi::ExtentTable;
  const abi::CheckNeeds& needs = twin.checks;
  const std::lock_guard lock(mutex_);
  if (twin.uses_heap) has_untracked_ = true;
  Pointees roots;
  for (const abi::ParameterWord word : needs.extents)
    roots.emplace_back(find_surely(words.at(word), captured)).argument = word.argument;
  Pointees noted;
  std::ranges::copy_if(roots, std::back_inserter(noted),
                       [](const auto& own) { return !!own.buffer; });
  if (needs.has(abi::Check::Nan) || needs.table != ExtentTable::None)
    std::ranges::move(find_all(words, captured), std::back_inserter(noted));
  sort_by_address(noted);

  Pointees listed;
  if (needs.table >= ExtentTable::All) {
    // A tensor may be allocated while a kernel that polls is running.
    const bool is_fixed = needs.table == ExtentTable::All;
    listed = all_buffers(is_fixed && captured == nullptr, is_fixed && !has_untracked_);
  }
  if (needs.table != ExtentTable::None) {
    Pointees missing;
    std::ranges::copy_if(noted, std::back_inserter(missing), [&](const Pointee& own) {
      const size_t index = index_holding(listed, begin_of(own));
      return index == listed.size() || listed[index].is_freed != own.is_freed;
    });
    listed.insert(listed.begin(), missing.begin(), missing.end());
    sort_by_address(listed);
    if (listed.size() >= 1U << abi::kExtentTableBits) listed = noted;
    if (listed.size() <= kMostNotedBuffers) noted.insert(noted.end(), listed.begin(), listed.end());
    sort_by_address(noted);
  }

  LaunchBuffers result{.extents = {{}}};
  if (needs.table != ExtentTable::None) result.table = table_of(listed);
  for (const Pointee& root : roots) {
    abi::Extent& extent = result.extents.emplace_back();
    if (!root.buffer) continue;
    extent = extent_of(root);
    const auto is_same = [&](const Pointee& own) {
      return own.buffer && begin_of(own) == extent.begin;
    };
    extent.handle = abi::kHandleBase + 1 +
                    (result.table.empty() ? std::ranges::find_if(roots, is_same) - roots.begin()
                                          : index_holding(listed, extent.begin));
  }
  for (const Pointee& own : noted) {
    abi::BufferNote& note = result.notes.emplace_back(own.buffer->note);
    note.argument = own.argument;
    if (!own.is_freed) note.freed_at = 0;  // A graph still has it.
  }
  return result;
}

void Buffers::warn_once(const abi::CheckNeeds& needs) {
  const bool lacks_arrays = are_jax_arrays_hidden && needs.has(abi::Check::Bounds);
  if ((is_following_ && !lacks_arrays) || has_warned_.exchange(true)) return;
  agent_.client().send(abi::Warn{is_following_
                                     ? "JAX hides the bounds of its arrays in one pool; set "
                                       "XLA_PYTHON_CLIENT_ALLOCATOR=platform"
                                     : "tensors, frees and writers were not followed, because no "
                                       "check asked for them when the program started",
                                 needs.has(abi::Check::Bounds)});
}

void Buffers::note_launch(const ArgumentWords& words, const Pointees* captured,
                          const abi::CheckNeeds* needs, uint32_t place, uint64_t launch) {
  const std::lock_guard lock(mutex_);
  const bool is_unknown = needs == nullptr || needs->writes_elsewhere;
  if (is_unknown || needs->hides_values) {
    for (const Pointee& given : find_all(words, captured)) {
      abi::BufferNote& note = given.buffer->note;
      add_flows(note, place);
      if (!is_unknown || given.is_freed || note.written_at == place) continue;
      // What nothing has written yet is taken for an output.
      (note.written_at == 0 ? note.written_launch : note.given_launch) = launch;
      (note.written_at == 0 ? note.written_at : note.given_at) = place;
    }
  }
  if (needs == nullptr) return;
  for (const abi::ParameterWord word : needs->written) {
    const Pointee target = find(words.at(word), captured);
    if (!target.buffer) continue;
    abi::BufferNote& note = target.buffer->note;
    add_flows(note, place);  // It may leave a part as it is.
    note.written_at = place;
    note.written_launch = launch;
    note.given_at = 0;
  }
}

}  // namespace ptxprobe::agent
