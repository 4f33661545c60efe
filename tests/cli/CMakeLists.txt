ptxprobe_test(cli_test SOURCES *.cpp install/*.cpp
  LIBRARIES session test_probed_run Threads::Threads
  RUNS product sample-pipeline sample-spmv-driver sample-vector-add standin_cuda)
target_compile_definitions(cli_test PRIVATE
  PTXPROBE_CMAKE="${CMAKE_COMMAND}"
  PTXPROBE_CPACK="${CMAKE_CPACK_COMMAND}"
  PTXPROBE_PIPELINE="$<TARGET_FILE:sample-pipeline>"
  PTXPROBE_VERSION="${PROJECT_VERSION}")
