add_library(injector STATIC
  injector.cpp kernel_names.cpp
  analysis/accumulators.cpp analysis/bases.cpp analysis/copies.cpp analysis/fusion.cpp
  analysis/merged_accesses.cpp analysis/module_index.cpp analysis/operand_types.cpp
  analysis/placement.cpp analysis/reached_memory.cpp analysis/register_roles.cpp analysis/slice.cpp
  analysis/stretches.cpp analysis/value_flow.cpp analysis/value_types.cpp analysis/waits.cpp
  plan/action.cpp plan/columns.cpp plan/counter_layout.cpp plan/end_marks.cpp plan/gaps.cpp
  plan/plan.cpp
  plan/regions.cpp plan/sharing.cpp plan/site_facts.cpp plan/site_operands.cpp plan/sites.cpp
  lower/lower_access.cpp lower/lower_accumulators.cpp lower/lower_action.cpp lower/lower_cells.cpp
  lower/lower_counters.cpp lower/lower_field.cpp lower/lower_launch_facts.cpp
  lower/lower_records.cpp lower/lower_rows.cpp lower/lower_term.cpp lower/lower_thread.cpp
  lower/probe_compiler.cpp lower/snippet.cpp lower/warp_builder.cpp
  rewrite/body_builder.cpp rewrite/cold_calls.cpp rewrite/dialect.cpp rewrite/function_state.cpp
  rewrite/host_module.cpp rewrite/instrument.cpp rewrite/keep_rounding.cpp rewrite/kernel_code.cpp
  rewrite/link_runtime.cpp rewrite/operand_inputs.cpp rewrite/shadows.cpp
  rewrite/share_variables.cpp rewrite/site_inputs.cpp rewrite/static_variables.cpp
  rewrite/step_runner.cpp rewrite/step_writer.cpp rewrite/thread_state.cpp rewrite/twin_module.cpp)
target_link_libraries(injector PUBLIC ptxparse probes runtime_abi
                               PRIVATE emit_ptx deps::llvm deps::fmt)

add_subdirectory(assemble)
add_subdirectory(code)
