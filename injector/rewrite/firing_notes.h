// Keeps a capture's trigger from holding the program's values in registers until its gate.
//
//   <the trigger, into %p>
//   selp.b32 %bit, 4, 0, %p;           ptxas can schedule these freely, since nothing branches
//   or.b32 %mask, %mask, %bit;
//   @%p st.local.b64 [note], %address;
//   ...
//   <if %mask is not 0 in some lane: load each step's inputs again, and write its record>
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>

#include "injector/rewrite/code_writer.h"
#include "injector/rewrite/site_inputs.h"

namespace ptxprobe::injector {

/// A register with a bit for each of up to 32 steps, set in the lanes where it has fired.
struct FiringMask {
  explicit FiringMask(BodyBuilder& out) : registers(out) {}

  Temporaries registers;
  const ptxparse::Operand bits = registers.take("b32");
  uint32_t used = 0;
};

struct FiringNote {
  std::shared_ptr<FiringMask> mask;
  uint32_t bit = 0;
  uint32_t offset = 0;  ///< Of the inputs.
};

/// The local memory that a noted step's inputs take.
uint32_t note_bytes(const CompiledStep& step);

class FiringNotes {
 public:
  /// The notes go to the local array `array`, from `first_byte` on.
  FiringNotes(BodyBuilder& out, std::string array, uint32_t first_byte)
      : out_(out), array_(std::move(array)), end_(first_byte) {}

  void write(const ReadyStep& step, const ptxparse::Operand& has_fired);

  /// Sets `gate` in the lanes where one of the steps has fired, and never clears it.
  void test(std::span<const ReadyStep> steps, const ptxparse::Operand& gate);
  /// Gives the step registers of `code` for its inputs, which read() then fills.
  static void prepare(const ReadyStep& step, CodeWriter& code);
  void read(const ReadyStep& step);

  uint32_t end() const { return end_; }

 private:
  BodyBuilder& out_;
  const std::string array_;
  uint32_t end_;
  std::multimap<uint32_t, uint32_t> free_;  ///< Offsets, by size.
  std::shared_ptr<FiringMask> mask_;        ///< While it has been written since the last test.
};

}  // namespace ptxprobe::injector
