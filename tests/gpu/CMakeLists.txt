ptxprobe_cuda_objects(objects SOURCES scenarios/sass_only.cu SASS_ONLY)
ptxprobe_cuda_objects(objects SOURCES scenarios/per_thread_stream.cu
                      FLAGS --default-stream=per-thread)
ptxprobe_cuda_objects(objects SOURCES scenarios/warp_specialised.cu ARCHITECTURES 90a)
ptxprobe_cuda_objects(objects SOURCES scenarios/hopper.cu ARCHITECTURES 90)
ptxprobe_cuda_objects(objects SOURCES scenarios/access_patterns.cu ARCHITECTURES 80 90
                      FLAGS -Xfatbin=-compress-all)
include(Compatibility.cmake)
ptxprobe_runtime_program(gpu-scenarios ${objects}
  scenarios/control.cu
  scenarios/features.cu
  scenarios/function_pointer.cu
  scenarios/graphs.cu
  scenarios/hazards.cu
  scenarios/launches.cu
  scenarios/main.cpp
  scenarios/merged_accesses.cu
  scenarios/operands.cu
  scenarios/pointer_chase.cu
  scenarios/resources.cu
  scenarios/rings.cu
  scenarios/values.cu
  scenarios/variables.cu)

set(fatbin ${PROJECT_BINARY_DIR}/share/ptxprobe/tests/vector_add.fatbin)
set(vector_add_ptx ${PROJECT_SOURCE_DIR}/samples/vector_add/vector_add.ptx)
list(TRANSFORM PTXPROBE_CUDA_ARCHITECTURES PREPEND -code=sm_ OUTPUT_VARIABLE machine_code)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share/ptxprobe/tests)
add_custom_command(
  OUTPUT ${fatbin}
  COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} -ccbin ${CMAKE_CXX_COMPILER} -fatbin -arch=compute_75
          -code=compute_75 ${machine_code} ${vector_add_ptx} -o ${fatbin}
  DEPENDS ${vector_add_ptx}
  VERBATIM)
install(FILES ${fatbin} DESTINATION share/ptxprobe/tests)
ptxprobe_driver_program(driver-scenarios scenarios/driver_main.cpp ${fatbin})
ptxprobe_driver_program(jit-scenario scenarios/jit_main.cpp)
ptxprobe_driver_program(live-scenario scenarios/live_main.cpp)
ptxprobe_driver_program(bounds-scenario scenarios/bounds_main.cpp)
ptxprobe_driver_program(fault-scenario scenarios/fault_main.cpp)
ptxprobe_driver_program(host-scenarios scenarios/host_main.cpp)
target_include_directories(host-scenarios PRIVATE ${PROJECT_BINARY_DIR}/include)
target_link_libraries(host-scenarios PRIVATE Threads::Threads)

add_library(gpu_fixture STATIC gpu_test.cpp)
target_compile_options(gpu_fixture PRIVATE -O1)  # Sorts large tables.
target_link_libraries(gpu_fixture PUBLIC test_probed_run deps::cuda_headers GTest::gmock
                      ${CMAKE_DL_LIBS})

# tests/session/faults runs these on the stand-in.
add_library(gpu_fault_tests OBJECT)
ptxprobe_test_sources(gpu_fault_tests faults_test.cpp flight_recorder_test.cpp)
target_link_libraries(gpu_fault_tests PUBLIC gpu_fixture)
add_dependencies(gpu_fault_tests fault-scenario)

include(Pipeline.cmake)
add_subdirectory(frameworks)
add_subdirectory(planted)

# Not a ptxprobe_test: this program is installed, so it must know no path of the source tree.
file(GLOB suites CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)
list(REMOVE_ITEM suites faults_test.cpp flight_recorder_test.cpp gpu_test.cpp)
add_executable(ptxprobe-gpu-tests)
ptxprobe_test_sources(ptxprobe-gpu-tests ${suites})
target_link_libraries(ptxprobe-gpu-tests PRIVATE gpu_fault_tests GTest::gtest_main)
add_dependencies(ptxprobe-gpu-tests gpu-scenarios driver-scenarios jit-scenario sample-spmv
                 sample-spmv-driver sample-despeckle sample-matmul sample-vector-add sample-questions)
add_dependencies(ptxprobe-gpu-tests sample-problems process-scenarios nvrtc-scenario launch-logger)
add_dependencies(ptxprobe-gpu-tests sample-pipeline clip_ptx clip_cubin clip_fatbin)
add_dependencies(ptxprobe-gpu-tests live-scenario host-scenarios bounds-scenario planted-faults)
add_dependencies(ptxprobe-gpu-tests plugin plugin-host plugin-host-asan)
ptxprobe_libexec(ptxprobe-gpu-tests)
gtest_discover_tests(ptxprobe-gpu-tests DISCOVERY_MODE PRE_TEST TEST_PREFIX gpu. NO_PRETTY_VALUES
                     PROPERTIES TIMEOUT 300 LABELS gpu RESOURCE_LOCK gpu)

# These suites' programs use only the driver API, so they also run with no GPU, on the stand-in.
add_test(NAME standin.gpu_suites
         COMMAND ${CMAKE_COMMAND} -E env PTXPROBE_TEST_STANDIN=1
                 LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/tests/standin
                 $<TARGET_FILE:ptxprobe-gpu-tests> --gtest_filter=Live.*:*Question*:*Builtin*:EmbeddedProbes.*:Contexts.*:Children.*:AnotherPreload.*:Programs.*:TwoGpus.*:HostTrace.*:Phases.*:PhaseField.*:Bounds.*:Traces.*:Statistics.*:Diff.*)
add_test(NAME standin.planted_faults
         COMMAND ${CMAKE_COMMAND} -E env PTXPROBE_TEST_STANDIN=1
                 LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/tests/standin
                 $<TARGET_FILE:ptxprobe-gpu-tests> --gtest_filter=PlantedInCuda.*:Checks.*)
set_tests_properties(standin.gpu_suites standin.planted_faults PROPERTIES TIMEOUT 900)
