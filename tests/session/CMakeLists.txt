add_executable(run-launcher programs/launcher.cpp)
add_executable(run-steps programs/steps.cpp)
add_executable(trace-devices programs/devices.cpp)
add_executable(stacks-program stacks/native_program.cpp)
target_compile_options(run-steps PRIVATE -g)
target_link_libraries(run-steps PRIVATE Threads::Threads)
target_compile_options(stacks-program PRIVATE -g)
foreach(program run-launcher run-steps trace-devices stacks-program)
  target_link_libraries(${program} PRIVATE deps::cuda_headers CUDA::cuda_driver)
  # A run path would lead to the toolkit's stub of the driver.
  set_target_properties(${program} PROPERTIES SKIP_BUILD_RPATH ON)
endforeach()

ptxprobe_test(session_test SOURCES *.cpp
  LIBRARIES session test_probed_run test_reports Threads::Threads ${CMAKE_DL_LIBS}
  RUNS live-scenario ptxprobe ptxprobe_agent run-launcher sample-spmv-driver sample-vector-add
       run-steps stacks-program standin_cuda standin_cupti standin_nvml trace-devices)
target_compile_definitions(session_test PRIVATE
  STEPS="$<TARGET_FILE:run-steps>"
  STACKS_PROGRAM="$<TARGET_FILE:stacks-program>"
  VECTOR_ADD="$<TARGET_FILE:sample-vector-add>"
  VECTOR_ADD_PTX="${PROJECT_SOURCE_DIR}/samples/vector_add/vector_add.ptx")

add_library(full-disk MODULE faults/full_disk.cpp)
target_link_libraries(full-disk PRIVATE ${CMAKE_DL_LIBS})

# It also runs the GPU suite's fault tests, on the stand-in.
ptxprobe_test(faults_test SOURCES faults/*_test.cpp faults/on_standin.cpp
              LIBRARIES gpu_fault_tests support standin_cuda RUNS full-disk ptxprobe ptxprobe_agent)
target_compile_definitions(faults_test PRIVATE FULL_DISK="$<TARGET_FILE:full-disk>")
target_link_options(faults_test PRIVATE LINKER:--no-as-needed)
