ptxprobe_test(commands_test
  SOURCES command_fixture.cpp corpus_test.cpp doctor_test.cpp list_test.cpp manifest_test.cpp
          pipeline_test.cpp rewrite_many_test.cpp rewrite_registers_test.cpp rewrite_test.cpp
          twin_check_test.cpp usage_test.cpp
  LIBRARIES cli_manifest cli_twin_check test_probed_run Threads::Threads)
target_compile_definitions(commands_test PRIVATE
  PTXPROBE_BINARY_DIR="${PROJECT_BINARY_DIR}"
  PTXPROBE_CMAKE="${CMAKE_COMMAND}"
  PTXPROBE_PIPELINE="$<TARGET_FILE:sample-pipeline>"
  PTXPROBE_PROGRAM="$<TARGET_FILE:ptxprobe>"
  PTXPROBE_VERSION="${PROJECT_VERSION}"
  PTXPROBE_STANDIN_DIR="$<TARGET_FILE_DIR:standin_cuda>")
add_dependencies(commands_test ptxprobe ptxprobe_agent sample-pipeline standin_cuda)

ptxprobe_test(twin_service_test SOURCES arithmetic_test.cpp cache_test.cpp twin_service_test.cpp
              LIBRARIES cli_twins ptxparse Threads::Threads)

target_compile_definitions(twin_service_test PRIVATE
  PTXPROBE_OLD_PTXAS="${PROJECT_BINARY_DIR}/judges/cuda12/nvidia/cuda_nvcc/bin/ptxas")

ptxprobe_test(disturbance_test SOURCES disturbance_test.cpp
              LIBRARIES cli_report nlohmann_json::nlohmann_json)

foreach(part run trace html exports host metrics faults install)
  add_subdirectory(${part})
endforeach()
