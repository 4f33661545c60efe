#include "injector/rewrite/firing_notes.h"

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

namespace ptxprobe::injector {
namespace {

using namespace ptxparse;

constexpr uint32_t kVectorBytes = 16;

/// Inputs of one width that one instruction stores.
struct Part {
  std::vector<SnippetArg> args;
  uint32_t offset = 0;

  uint32_t bytes() const { return args.size() * args.front().bits() / 8; }
  std::string opcode(const char* mnemonic) const {
    return std::string(mnemonic) + (args.size() > 1 ? ".local.v4." : ".local.") +
           plain_type(args.front().bits());
  }
  Operand registers(const SiteInputs& inputs) const {
    std::vector<Operand> all;
    all.reserve(args.size());
    for (const SnippetArg& arg : args) all.push_back(inputs.at(arg));
    return all.size() > 1 ? vector_of(all) : all.front();
  }
};

/// The widest come first, so that each is aligned.
std::vector<Part> parts_of(const CompiledStep& step) {
  std::vector<Part> parts;
  std::vector<SnippetArg> words;
  for (const SnippetArg& arg : step.snippet.args) {
    if (!arg.is_from_site() || arg.kind == ArgKind::Guard) continue;
    if (arg.bits() != 32) {
      parts.push_back({{arg}});
      continue;
    }
    words.push_back(arg);
    if (words.size() * 4 == kVectorBytes) parts.push_back({std::exchange(words, {})});
  }
  for (const SnippetArg& arg : words) parts.push_back({{arg}});
  std::ranges::sort(parts, {}, [](const Part& part) {
    return std::pair(-int64_t{part.bytes()}, part.args.front());
  });
  uint32_t next = 0;
  for (Part& part : parts) part.offset = std::exchange(next, next + part.bytes());
  return parts;
}

}  // namespace

uint32_t note_bytes(const CompiledStep& step) {
  const std::vector<Part> parts = parts_of(step);
  if (parts.empty()) return 0;
  const uint32_t bytes = parts.back().offset + parts.back().bytes();
  return bytes <= 8 ? 8 : (bytes + kVectorBytes - 1) / kVectorBytes * kVectorBytes;
}

void FiringNotes::write(const ReadyStep& step, const Operand& has_fired) {
  CodeWriter code(out_);
  if (!mask_ || mask_->used == 32) {
    mask_ = std::make_shared<FiringMask>(out_);
    code.add("mov.b32", {mask_->bits, integer(0)});
  }
  FiringNote& note = *step.note;
  note = {mask_, 1U << mask_->used++};
  const uint32_t bytes = note_bytes(*step.step);
  if (const auto freed = free_.extract(bytes)) {
    note.offset = freed.mapped();
  } else {
    if (bytes > 8) end_ += end_ % kVectorBytes;
    note.offset = std::exchange(end_, end_ + bytes);
  }
  code.add("or.b32", {mask_->bits, mask_->bits,
                      code.b32("selp.b32", {integer(note.bit), integer(0), has_fired})});
  // ptxas may branch around two stores in a row that have one guard. The new bit is the highest.
  const std::array guards = {has_fired, code.test("setp.ge.u32", {mask_->bits, integer(note.bit)})};
  size_t stores = 0;
  for (const Part& part : parts_of(*step.step)) {
    code.add_if(guards[stores++ % guards.size()], part.opcode("st"),
                {address(array_, note.offset + part.offset), part.registers(*step.inputs)});
  }
}

void FiringNotes::test(std::span<const ReadyStep> steps, const Operand& gate) {
  std::map<std::string, uint32_t> bits;  // By register.
  for (const ReadyStep& step : steps) {
    if (step.note) bits[step.note->mask->bits.name] |= step.note->bit;
  }
  CodeWriter code(out_);
  for (const auto& [mask, own] : bits) {
    code.add("setp.ne.or.u32",
             {gate, code.b32("and.b32", {name(mask), integer(own)}), integer(0), gate});
    mask_.reset();
  }
}

void FiringNotes::prepare(const ReadyStep& step, CodeWriter& code) {
  for (const SnippetArg& arg : step.step->snippet.args) {
    if (arg.is_from_site()) step.inputs->provide(arg, code.fresh(plain_type(arg.bits())));
  }
}

void FiringNotes::read(const ReadyStep& step) {
  const FiringNote& note = *step.note;
  CodeWriter code(out_);
  code.add("setp.ne.u32", {step.inputs->at({ArgKind::Guard}),
                           code.b32("and.b32", {note.mask->bits, integer(note.bit)}), integer(0)});
  for (const Part& part : parts_of(*step.step)) {
    code.add(part.opcode("ld"),
             {part.registers(*step.inputs), address(array_, note.offset + part.offset)});
  }
  free_.emplace(note_bytes(*step.step), note.offset);
}

}  // namespace ptxprobe::injector
