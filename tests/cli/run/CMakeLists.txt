ptxprobe_test(report_test SOURCES report_test.cpp
              LIBRARIES cli_report nlohmann_json::nlohmann_json)

add_executable(run-launcher launcher.cpp)
target_link_libraries(run-launcher PRIVATE deps::cuda_headers CUDA::cuda_driver)
# A run path would lead to the toolkit's stub of the driver.
set_target_properties(run-launcher PROPERTIES SKIP_BUILD_RPATH ON)

ptxprobe_test(run_test SOURCES files_test.cpp frameworks_test.cpp
              process_test.cpp ranks_test.cpp results_test.cpp stop_test.cpp tables_test.cpp
              LIBRARIES test_probed_run ${CMAKE_DL_LIBS})
add_dependencies(run_test ptxprobe ptxprobe_agent run-launcher sample-spmv-driver standin_cuda)
target_compile_definitions(run_test PRIVATE
  PTXPROBE="$<TARGET_FILE:ptxprobe>"
  AGENT="$<TARGET_FILE:ptxprobe_agent>"
  LAUNCHER="$<TARGET_FILE:run-launcher>"
  SPMV="$<TARGET_FILE:sample-spmv-driver>"
  STANDIN_DIR="$<TARGET_FILE_DIR:standin_cuda>")

ptxprobe_test(live_test SOURCES ctl_test.cpp embedded_test.cpp interruptions_test.cpp
              verdict_test.cpp watch_test.cpp
              LIBRARIES test_live_run cli_run)
add_dependencies(live_test ptxprobe ptxprobe_agent live-scenario run-launcher sample-vector-add
                 standin_cuda)
target_compile_definitions(live_test PRIVATE
  PTXPROBE="$<TARGET_FILE:ptxprobe>"
  LAUNCHER="$<TARGET_FILE:run-launcher>"
  LIVE_SCENARIO="$<TARGET_FILE:live-scenario>"
  STANDIN_DIR="$<TARGET_FILE_DIR:standin_cuda>"
  VECTOR_ADD="$<TARGET_FILE:sample-vector-add>"
  VECTOR_ADD_PTX="${PROJECT_SOURCE_DIR}/samples/vector_add/vector_add.ptx")
