// Twins as modules: names, versions, variables, registers and refusals.
#include <fmt/core.h>

#include "injector/rewrite/twin_module.h"
#include "ptxparse/parser.h"
#include "ptxparse/printer.h"
#include "tests/injector/fixture.h"

namespace ptxprobe::injector {
namespace {

using abi::Outcome;
using Modules = InjectorTest;

constexpr const char* kEverything =
    "{at: [kernel.entry, kernel.exit, load, store, atomic, branch], sample: 3, limit: 9,"
    " capture: [addr, space, value, taken, divergent, param(1)], aggregate: {m: max(value)}}";

TEST_F(Modules, OddButLegalPtxAssembles) {
  const std::pair<const char*, const char*> cases[] = {
      {".reg .b32 %pp_r<9>; .reg .b64 ppx; .reg .b32 port0; pp_L0: @g bra pp_L0;", ""},
      {"{ .reg .b64 q; .reg .b32 p; mov.u64 q, z; ld.global.u64 q, [q+-8]; }", ""},
      {".reg .s8 s; ld.global.s8 s, [q]; st.u8 [q], s; st.global.u8 [q], j; st.u16 [q], -1;", ""},
      {".reg .v2 .f64 w; ld.v2.f64 w, [q]; st.global.f64 [q], w.y; st.f32 [q], 1.5;", ""},
      {".reg .f16x2 w; ld.b32 w, [q]; atom.global.add.noftz.f16x2 w, [q], w;", ""},
      {".reg .b128 w; ld.global.b128 w, [q]; atom.exch.b128 w, [q], w;", ""},
      {"ld.global.v2.f32 {_, u}, [q]; atom.global.cas.b32 _, [q], i, m;", ""},
      {"t1: .branchtargets x, y, x; @!g brx.idx i, t1; x: @g exit; y:", ""},
      {"ld.shared.f32 u, [s+4]; st.f32 [s], u; st.shared.u32 [i], 7;", ".shared .f32 s[2];"},
      {"mov.u64 z, x+4; cvta.const.u64 z, z; ld.f32 u, [z];", ".const .f32 x[2];"},
      {".reg .b128 w; ld.global.u32 w, [q]; ld.const.lu.f32 u, [x];", ".const .f32 x;"},
      {".param .align 8 .b8 y[8]; st.param.b64 [y], q; call f, (y);",
       ".func f(.param .align 8 .b8 y[]) { .reg .b64 r; ld.param.b64 r, [y]; st.u32 [r], 0; ret; "
       "}"},
      {"call same;",
       ".global .u32 x; .func f() { red.global.add.u32 [x], 1; exit; } .func same(); .alias same, "
       "f;"},
  };
  for (const auto& [body, declarations] : cases) {
    const std::string ptx = kernel_with(body, declarations, ".version 8.3\n.target sm_90a");
    ASSERT_NO_THROW(assemble(ptxparse::parse(ptx))) << body;
    EXPECT_NO_THROW(assemble(twin_of(ptx, kEverything).module)) << body;
  }
}

TEST_F(Modules, AnOldTargetStaysInLockStep) {
  for (const char* header : {".version 6.5\n.target sm_50", ".version 6.0\n.target sm_61"}) {
    const std::string ptx = kernel_with(
        "shfl.down.b32 u, a, 1, 31; @g vote.ballot.b32 j, g; @g atom.shared.add.u32 j, [i], 1;", "",
        header);
    for (const char* probe :
         {kRecordAccesses, "{at: memory, capture: [sectors, bank_conflicts, same_addr_lanes]}",
          "{at: memory, by: [addr], aggregate: {x: sum(1.5), h: hist(addr)}}",
          "{at: warp.exit, capture: [elapsed], limit: 5}"}) {
      const Twin twin = twin_of(ptx, probe);
      EXPECT_LT(twin.module.sm(), 70U) << header << probe;
      EXPECT_NO_THROW(assemble(twin.module)) << header << probe;
    }
  }
}

TEST_F(Modules, TheContextFollowsTheParameters) {
  const auto module = [](int bytes) {
    return fmt::format(
        ".version 7.8\n.target sm_90\n.address_size 64\n"
        ".entry k(.param .u8 a, .param .align 4 .b8 b[{}]) {{}}",
        bytes);
  };
  EXPECT_EQ(twin_of(module(5), "{at: kernel.exit}").info.context_offset, 16U);
  const Twin large = twin_of(module(4348), "{at: kernel.exit}");
  EXPECT_EQ(large.info.context_offset, 4352U);
  EXPECT_EQ(large.info.parameter_count, 2U);
  EXPECT_TRUE(assemble(large.module).ok());
  EXPECT_EQ(outcome_of(module(32740), "{at: kernel.exit}"), Outcome::UnsupportedPtx);
}

TEST_F(Modules, SitesShareTheirTemporaries) {
  const auto declared_registers = [&](int loads) {
    std::string body;
    for (int i = 0; i < loads; ++i) body += fmt::format("ld.global.f32 u, [q+{}];", 64 * i);
    const Twin twin = twin_of(kernel_with(body), "{at: load, capture: [addr, value]}");
    uint32_t total = 0;
    for (const ptxparse::Statement& statement : twin.module.find_function("k")->body) {
      if (const auto* variable = std::get_if<ptxparse::Variable>(&statement)) {
        total += variable->count.value_or(0);
      }
    }
    return total;
  };
  EXPECT_GT(declared_registers(20), 0U);
  EXPECT_EQ(declared_registers(200), declared_registers(20));
}

TEST_F(Modules, WhatATwinCannotShareIsRefused) {
  const std::tuple<const char*, const char*, Outcome> cases[] = {
      {"mov.u64 z, f;", ".func f() { ret; }", Outcome::IndirectCall},
      {"t1: .callprototype _ (); call q, t1;", "", Outcome::IndirectCall},
      {"mov.u64 z, child; call __cudaCDP2LaunchDeviceV2;",
       ".extern .func __cudaCDP2LaunchDeviceV2(); .entry child() { ret; }", Outcome::DeviceLaunch},
      {"call f;", ".extern .func f();", Outcome::ExternalCall},
      {"tex.1d.v4.f32.s32 {t, u, v, c}, [image, {i}];", ".global .texref image;",
       Outcome::ModuleState},
      {".global .f32 own; ld.global.f32 u, [own];", "", Outcome::ModuleState},
      {"mov.u64 z, x; cvt.u32.u64 j, z; ld.const.f32 u, [j];", ".const .f32 x;",
       Outcome::ModuleState},
      {"ld.const.u64 z, [y]; ld.const.f32 u, [z];", ".const .f32 x; .const .u64 y = x;",
       Outcome::ModuleState},
      {"ld.const.u64 z, [y]; ld.f32 u, [z];", ".const .f32 x; .const .u64 y = generic(x);",
       Outcome::Probed},
      {"mov.u32 j, x; ld.const.f32 u, [j];", ".const .f32 x;", Outcome::ModuleState},
  };
  for (const auto& [body, declarations, outcome] : cases) {
    EXPECT_EQ(outcome_of(kernel_with(body, declarations), kCountAccesses), outcome) << body;
  }
  for (const char* header : {".version 5.0\n.target sm_50", ".version 6.0\n.target sm_13"}) {
    EXPECT_EQ(outcome_of(kernel_with("", "", header), kCountAccesses), Outcome::UnsupportedPtx);
  }
  EXPECT_EQ(outcome_of(kernel_with(""), "{at: atomic}"), Outcome::NoSites);
}

TEST_F(Modules, ATwinInTheSameModuleSharesAFunctionsOwnVariable) {
  ptxparse::Module module = ptxparse::parse(kernel_with(
      ".global .f32 own = 2.0; { .reg .f32 own; mov.f32 own, a; } ld.global.f32 u, [own];"));
  const probes::Spec spec = spec_of(kRecordAccesses);
  const TwinInfo info = Injector(spec).add_twin(module, "k", {});
  EXPECT_TRUE(is_generated_name(info.name));
  const Assembly assembly = assemble(module);
  std::string_view initial_data;
  for (const auto& section : ptxparse::Cubin(assembly.cubin).sections()) {
    if (section.name == ".nv.global.init") initial_data = section.bytes;
  }
  EXPECT_EQ(initial_data, std::string_view("\0\0\0\x40", 4));  // One copy of 2.0F.
}

// Variables are hoisted at the second kernel, which moves every item that was known.
TEST(HostModule, GivesTheTextThatAddingEachTwinAloneDoes) {
  const std::string text = R"(.version 8.0
    .target sm_90
    .address_size 64
    .func put(.reg .b64 p) { st.global.u32 [p], 1; ret; }
    .visible .entry a(.param .u64 p) { .reg .b64 q; ld.param.u64 q, [p]; call put, (q); ret; }
    .visible .entry b() { .global .u32 own; st.global.u32 [own], 2; ret; }
    .visible .entry c(.param .u64 p) { .reg .b64 q; ld.param.u64 q, [p]; call put, (q); ret; })";
  const probes::Spec spec = spec_of(kRecordAccesses);
  Injector injector(spec);
  ptxparse::Module alone = ptxparse::parse(text);
  ptxparse::Module together = alone;
  HostModule host(together);
  for (const char* kernel : {"a", "b", "c"}) {
    injector.add_twin(alone, kernel, {});
    injector.add_twin(host, kernel, {});
    host.print_added_bodies();
  }
  EXPECT_EQ(together.find_function("__ptxprobe_twin_c")->body.size(), 1U);
  EXPECT_EQ(ptxparse::print(together), ptxparse::print(alone));
}

}  // namespace
}  // namespace ptxprobe::injector
