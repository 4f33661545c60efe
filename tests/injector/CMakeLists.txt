ptxprobe_test(injector_test SOURCES *.cpp */*.cpp ../standin/gpu_fixture.cpp
              LIBRARIES injector oracle_support standin_cuda Threads::Threads
              RUNS oracle_runner ptxprobe ptxprobe_agent)
target_compile_definitions(injector_test PRIVATE
  PTXPROBE_OLD_PTXAS="${PROJECT_BINARY_DIR}/judges/cuda12/nvidia/cuda_nvcc/bin/ptxas")
