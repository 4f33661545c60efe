// Every function has six values (%v0-5) that statements mix, and three pointers: %in to the input,
// %own to the middle of the thread's 64 bytes of output, and %any, a generic pointer to 16 bytes of
// the thread's own in global, shared or local memory.
#include "tests/oracle/random_kernel.h"

#include <fmt/format.h>

#include <string_view>

#include "tests/oracle/dice.h"

namespace ptxprobe::oracle {
namespace {

constexpr int kMaxDepth = 3;

constexpr std::string_view kHeader = R"(.address_size 64
.visible .const .align 16 .u32 table[16] = {2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37, 41, 43, 47, 53};
.visible .global .align 16 .u32 tally[4];
)";

// The last line's names are those that a compiler, and so a careless injector, would use.
constexpr std::string_view kRegisters = R"(.reg .b32 %v<6>, %t<2>, %trip<4>;
.reg .b64 %in, %own, %any, %a, %w;
.reg .pred %p, %q;
.reg .f32 %f;
.reg .b32 %r<200>; .reg .b64 %rd<200>; .reg .pred %p<50>;
)";

constexpr std::string_view kKernelStart = R"(.shared .align 16 .b8 tile[4096];
.local .align 16 .b8 stack[32];
.reg .b32 %thread, %mine;
.reg .b64 %sums;
ld.param.u64 %in, [in]; cvta.to.global.u64 %in, %in;
ld.param.u64 %own, [out]; cvta.to.global.u64 %own, %own;
ld.param.u64 %sums, [sums]; cvta.to.global.u64 %sums, %sums;
mov.u32 %r0, %tid.x; mov.u32 %r1, %tid.y; mov.u32 %r2, %ntid.x; mov.u32 %r3, %ntid.y;
mad.lo.u32 %thread, %r1, %r2, %r0;
mov.u32 %r4, %ctaid.x; mov.u32 %r5, %ctaid.y; mov.u32 %r6, %nctaid.x;
mad.lo.u32 %r4, %r5, %r6, %r4; mul.lo.u32 %r2, %r2, %r3; mad.lo.u32 %v0, %r4, %r2, %thread;
mad.wide.u32 %own, %v0, 64, %own; add.u64 %own, %own, 32;
mad.wide.u32 %a, %v0, 16, %in;
ld.global.v4.u32 {%v1, %v2, %v3, %v4}, [%a];
mov.u32 %v5, %r4;
mov.u32 %mine, tile; mad.lo.u32 %mine, %thread, 16, %mine;
st.shared.v4.u32 [%mine], {%v0, %v1, %v2, %v3};
st.local.v4.u32 [stack], {%v1, %v2, %v3, %v4};
st.local.v4.u32 [stack+16], {%v4, %v3, %v2, %v1};
cvta.global.u64 %any, %own;
and.b32 %t0, %v1, 3;
setp.eq.u32 %p, %t0, 1; cvt.u64.u32 %a, %mine; @%p cvta.shared.u64 %any, %a;
setp.eq.u32 %p, %t0, 2; @%p cvta.local.u64 %any, stack;
)";

constexpr std::string_view kCalleeValues =
    "add.u32 %v1, %v0, 1; mul.lo.u32 %v2, %v0, 2654435761; shr.u32 %v3, %v2, 9;\n"
    "not.b32 %v4, %v3; mov.u32 %v5, %laneid;\n";

class Generator {
 public:
  explicit Generator(uint32_t seed) : dice_(seed), sm_(seed % 2 == 0 ? 75 : 80) {}

  Workload generate() {
    text_ = fmt::format(".version 7.8\n.target sm_{}\n{}", sm_, kHeader);
    leaf_function();
    middle_function();
    kernel();
    using Shape = std::array<uint32_t, 3>;
    // Even sizes, so that each thread's neighbour exists; most end in a partial warp.
    return {.ptx = text_,
            .grid = dice_.pick<Shape>({{1, 1, 1}, {2, 1, 1}, {3, 1, 1}, {1, 2, 1}}),
            .block = dice_.pick<Shape>({{32, 1, 1}, {40, 1, 1}, {64, 1, 1}, {10, 7, 1}})};
  }

 private:
  enum class Place { kLeaf, kMiddle, kKernel };

  void leaf_function() {
    place_ = Place::kLeaf;
    text_ +=
        ".func (.reg .b32 %result) leaf(.reg .b32 %x, .reg .b64 %y0, .reg .b64 %y1, .reg .b64 "
        "%y2)\n{\n";
    text_ += kRegisters;
    emit("mov.b32 %v0, %x; mov.b64 %in, %y0; mov.b64 %own, %y1; mov.b64 %any, %y2;");
    text_ += kCalleeValues;
    statements(3, 1);
    emit("END:\nxor.b32 %result, %v0, $v;\nret;\n}");
  }

  void middle_function() {
    place_ = Place::kMiddle;
    text_ +=
        ".func (.param .b32 result) middle(.param .b32 x, .param .align 8 .b8 pointers[24])\n{\n";
    text_ += kRegisters;
    emit("ld.param.b32 %v0, [x]; ld.param.b64 %in, [pointers]; ld.param.b64 %own, [pointers+8];");
    emit("ld.param.b64 %any, [pointers+16];");
    text_ += kCalleeValues;
    statements(4, 1);
    emit("END:\nadd.u32 %v0, %v0, $v;\nst.param.b32 [result], %v0;\nret;\n}");
  }

  void kernel() {
    place_ = Place::kKernel;
    may_have_left_ = false;
    text_ += ".visible .entry k(.param .u64 in, .param .u64 out, .param .u64 sums)\n{\n";
    text_ += kRegisters;
    text_ += kKernelStart;
    statements(14, 0);
    emit(
        "st.global.v4.u32 [%own+-32], {%v0, %v1, %v2, %v3};\nst.global.v2.u32 [%own+-16], {%v4, "
        "%v5};");
    emit(dice_.pick({"END:\nret;\n}", "END:\nexit;\n}", "END:\n}"}));
  }

  /// Appends `pattern` and a newline. `$v` is a random value register, `$n` a small number, `$x`
  /// any word, and `$L` the same fresh label prefix throughout.
  void emit(std::string_view pattern) {
    const std::string label = fresh_label();
    for (size_t i = 0; i < pattern.size(); ++i) {
      if (pattern[i] != '$') {
        text_ += pattern[i];
        continue;
      }
      switch (pattern[++i]) {
        case 'v': text_ += fmt::format("%v{}", dice_.below(6)); break;
        case 'n': text_ += std::to_string(1 + dice_.below(7)); break;
        case 'x': text_ += std::to_string(dice_.below(UINT32_MAX)); break;
        default: text_ += label;
      }
    }
    text_ += '\n';
  }

  std::string fresh_label() { return fmt::format("$L__BB0_{}", labels_++); }

  /// Sets %p in about one lane in `odds`, a power of two.
  void condition(uint32_t odds) {
    emit(fmt::format("shr.u32 %t0, $v, $n; and.b32 %t0, %t0, {}; setp.eq.u32 %p, %t0, 1;",
                     odds - 1));
  }

  /// Usually nothing; sometimes a guard, with the code that sets it.
  std::string guard() {
    if (!dice_.one_in(3)) return "";
    condition(dice_.pick({2, 4}));
    return dice_.pick({"@%p ", "@!%p "});
  }

  void statements(uint32_t count, int depth) {
    for (uint32_t i = 0; i < count; ++i) statement(depth);
  }

  void statement(int depth) {
    switch (dice_.below(depth < kMaxDepth ? 16 : 11)) {
      case 0: return arithmetic();
      case 1:
      case 2: return load();
      case 3: return store();
      case 4: return other_spaces();
      case 5: return generic_access();
      case 6: return atomic();
      case 7: return carry_chain();
      case 8: return shadowed_names();
      case 9: return call();
      case 10: return depth == 0 ? collective() : leave();
      case 11:
      case 12: return if_else(depth);
      case 13: return loop(depth);
      case 14: return indexed_branch(depth);
      default: return dice_.one_in(2) ? leave() : call();
    }
  }

  void arithmetic() {
    emit(dice_.pick(
        {"mad.lo.u32 $v, $v, $x, $v;", "xor.b32 $v, $v, $x;", "shf.l.wrap.b32 $v, $v, $v, $n;",
         "mul.hi.s32 %t0, $v, $v; add.u32 $v, $v, %t0;", "prmt.b32 $v, $v, $v, 0x6b14;",
         "cvt.rn.f32.s32 %f, $v; fma.rn.f32 %f, %f, 0f3dcccccd, 0f3f800000; mov.b32 $v, %f;"}));
  }

  void load() {
    emit("and.b32 %t1, $v, 511; mad.wide.u32 %a, %t1, 16, %in;");
    const std::string when = guard();
    switch (dice_.below(4)) {
      case 0:  // It overwrites its own address.
        return emit("ld.global.u64 %a, [%a+8];\ncvt.u32.u64 $v, %a;");
      case 1:
        return emit("mov.b32 %f, 0f00000000;\n" + when +
                    "ld.global.nc.f32 %f, [%a+4];\nmov.b32 $v, %f;");
      default:
        emit(when + dice_.pick({"ld.global.u32 $v, [%a+4092];", "ld.global.s8 $v, [%a+$n];",
                                "ld.global.u8 $v, [%a+$n];", "ld.global.s16 $v, [%a+6];",
                                "ld.volatile.global.s32 $v, [%a];",
                                "ld.global.v2.b32 {%v4, %v1}, [%a+24];",
                                "ld.global.v4.u32 {%v2, %v3, %v5, %v1}, [%a+16];"}));
    }
  }

  void store() {
    emit("mov.b64 %w, {$v, $v};");
    const std::string when = guard();
    emit(when +
         dice_.pick({"st.global.u32 [%own+-4], $v;", "st.global.u8 [%own+$n], $v;",
                     "st.global.s16 [%own+18], $v;", "st.global.u64 [%own+24], %w;",
                     "st.global.u32 [%own+20], $x;", "st.global.v2.u32 [%own+8], {$v, $v};"}));
  }

  void other_spaces() {
    emit("and.b32 %t1, $v, 12; cvt.u64.u32 %w, %t1;");
    const std::string when = guard();
    if (place_ != Place::kKernel || dice_.one_in(4)) {
      emit("mov.u64 %a, table; add.u64 %a, %a, %w;");
      return emit(when + dice_.pick({"ld.const.u32 $v, [%a+16];", "ld.const.u32 $v, [table+60];"}));
    }
    emit("add.u32 %t1, %t1, %mine; mov.u64 %a, stack; add.u64 %a, %a, %w;");
    emit(when + dice_.pick({"ld.shared.u32 $v, [%t1];", "st.shared.u16 [%t1+2], $v;",
                            "ld.local.u32 $v, [%a+16];", "st.local.u32 [%a+4], $v;",
                            "ld.local.u32 $v, [stack+28];"}));
  }

  void generic_access() {
    const std::string when = guard();
    emit(when + dice_.pick({"ld.u32 $v, [%any+12];", "st.u32 [%any+4], $v;",
                            "ld.v2.u32 {%v0, %v3}, [%any];", "st.u8 [%any+$n], $v;"}));
  }

  // Only atomics on the thread's own memory have results that don't depend on the interleaving.
  void atomic() {
    const std::string when = guard();
    if (place_ == Place::kKernel && dice_.one_in(2)) {
      return emit(when + dice_.pick({"red.global.add.u32 [%sums+8], $v;",
                                     "atom.global.max.s32 %t1, [%sums+4], $v;",
                                     "atom.shared.add.u32 $v, [%mine+8], $v;"}));
    }
    emit(when +
         dice_.pick({"atom.global.add.u32 %v2, [%own+16], %v2;",
                     "atom.global.exch.b32 $v, [%own+-8], $v;", "red.global.xor.b32 [tally+4], $v;",
                     "red.global.add.u32 [tally], 1;"}));
  }

  void carry_chain() {
    const bool adds = dice_.one_in(2);
    emit(adds ? "add.cc.u32 $v, $v, $x;" : "sub.cc.u32 $v, $v, $x;");
    switch (dice_.below(4)) {
      case 0: store(); break;
      case 1: generic_access(); break;
      case 2:
        condition(2);
        emit("@%p bra $L;\nxor.b32 $v, $v, $x;\n$L:");
        break;
      default: load();
    }
    emit(adds ? "addc.cc.u32 $v, $v, $x;" : "subc.cc.u32 $v, $v, $x;");
    if (dice_.one_in(2)) load();
    emit(adds ? "addc.u32 %v0, %v0, 0;" : "subc.u32 %v0, %v0, 0;");
  }

  void shadowed_names() {
    emit(R"(add.u64 %a, %in, 64; mov.b32 %t1, $v;
{ .reg .b64 %own, table; .reg .b32 %v<3>, r7; .reg .pred %p;
and.b32 r7, %t1, 60; cvt.u64.u32 table, r7; add.u64 %own, %a, table;
ld.global.u32 %v1, [%own+4];
setp.lt.s32 %p, %v1, 0;
@%p bra SKIP;
{ .reg .b16 %v1; ld.global.u16 %v1, [%own+2];
cvt.u32.u16 %t1, %v1; }
SKIP:
add.u32 %t1, %t1, %v1; }
xor.b32 $v, $v, %t1;)");
  }

  void call() {
    if (place_ == Place::kLeaf) return load();
    may_have_left_ = true;
    if (place_ == Place::kMiddle || dice_.one_in(2)) {
      const std::string when = guard();
      return emit(when + "call (%v3), leaf, ($v, %in, %own, %any);");
    }
    emit(R"({ .param .b32 x; .param .align 8 .b8 pointers[24]; .param .b32 y;
st.param.b32 [x], $v; st.param.b64 [pointers], %in; st.param.b64 [pointers+8], %own;
st.param.b64 [pointers+16], %any;
call (y), middle, (x, pointers);
ld.param.b32 $v, [y]; })");
  }

  // Only where all the threads that are left come by.
  void collective() {
    if (!may_have_left_ && dice_.one_in(2)) return emit("shfl.sync.bfly.b32 $v, $v, 1, 31, -1;");
    emit(
        "barrier.sync 0;\nxor.b32 %t1, %thread, 1; mov.u32 %t0, tile; mad.lo.u32 %t1, %t1, 16, "
        "%t0;");
    emit("ld.shared.u32 $v, [%t1+4];\nbarrier.sync 0;");
  }

  void leave() {
    may_have_left_ = true;
    condition(16);
    if (place_ == Place::kKernel) {
      return emit(dice_.pick({"@%p ret;", "@%p exit;", "@%p bra END;",
                              "@!%p bra $L;\nst.global.u32 [%own+28], $v;\nret;\n$L:"}));
    }
    emit(dice_.pick({"@%p exit;", "@%p bra END;", "@!%p bra $L;\nexit;\n$L:"}));
  }

  void if_else(int depth) {
    const std::string label = fresh_label();
    condition(dice_.pick({2, 4}));
    text_ += fmt::format("@{}%p bra {}_else;\n", dice_.pick({"", "!"}), label);
    statements(1 + dice_.below(2), depth + 1);
    text_ += fmt::format("bra {0}_done;\n{0}_else:\n", label);
    statements(dice_.below(3), depth + 1);
    text_ += label + "_done:\n";
  }

  void loop(int depth) {
    const std::string label = fresh_label();
    emit(fmt::format("and.b32 %trip{}, $v, 3;", depth));
    text_ += label + ":\n";
    statements(1 + dice_.below(2), depth + 1);
    if (dice_.one_in(2)) {
      condition(4);
      text_ += fmt::format("@%p bra {}_break;\n", label);
      statement(depth + 1);
    }
    text_ += fmt::format(
        "sub.s32 %trip{0}, %trip{0}, 1; setp.ge.s32 %q, %trip{0}, 0;\n@%q bra {1};\n{1}_break:\n",
        depth, label);
  }

  void indexed_branch(int depth) {
    const std::string label = fresh_label();
    emit("rem.u32 %t1, $v, 3;");
    text_ +=
        fmt::format("{0}: .branchtargets {0}_a, {0}_b, {0}_c;\nbrx.idx %t1, {0};\n{0}_a:\n", label);
    statement(depth + 1);
    text_ += label + "_b:\n";
    statement(depth + 1);
    text_ += label + "_c:\n";
  }

  Dice dice_;
  int sm_;  ///< Probes keep their counts in another way from sm_80 on.
  std::string text_;
  Place place_ = Place::kLeaf;
  uint32_t labels_ = 0;
  bool may_have_left_ = false;  ///< Whether some threads may have ended by now.
};

}  // namespace

Workload random_workload(uint32_t seed) {
  Workload workload = Generator(seed).generate();
  workload.seed = seed;
  return workload;
}

}  // namespace ptxprobe::oracle
