add_library(cli_run STATIC
  checkpoints.cpp
  connection.cpp
  control.cpp
  controller.cpp
  coverage.cpp
  file_watcher.cpp
  host_reader.cpp
  preload.cpp
  process_status.cpp
  program.cpp
  remarks.cpp
  run.cpp
  run_spec.cpp
  server.cpp
  signal_relay.cpp
  spec_set.cpp
  spec_text.cpp
  twin_maker.cpp
  twin_queue.cpp
  verdict.cpp)
set_source_files_properties(control.cpp PROPERTIES
  COMPILE_DEFINITIONS PTXPROBE_VERSION="${PROJECT_VERSION}")
target_link_libraries(cli_run PUBLIC cli_formats cli_metrics
                      PRIVATE cli_trace cli_flight cli_twin_check cli_twins injector deps::fmt
                              ${CMAKE_DL_LIBS})
