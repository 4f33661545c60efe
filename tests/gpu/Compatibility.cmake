# The programs of features_test.cpp, processes_test.cpp and programs_test.cpp. What needs the CUDA
# runtime is appended to `objects`, for gpu-scenarios.

ptxprobe_cuda_objects(objects SOURCES scenarios/dependent_launch.cu scenarios/thrust_cub.cu
                      ARCHITECTURES 90 FLAGS -Xfatbin=-compress-all)

list(GET PTXPROBE_CUDA_ARCHITECTURES 0 lowest)
list(TRANSFORM PTXPROBE_CUDA_ARCHITECTURES REPLACE ".+" "-gencode=arch=compute_\\0,code=sm_\\0"
     OUTPUT_VARIABLE with_sass)
list(TRANSFORM with_sass REPLACE "=sm_" "=compute_" OUTPUT_VARIABLE with_ptx)
ptxprobe_cuda_objects(objects SOURCES scenarios/debug_build.cu SASS_ONLY FLAGS -G ${with_ptx})
ptxprobe_cuda_objects(objects SOURCES scenarios/mismatched_ptx.cu SASS_ONLY
                      FLAGS -gencode=arch=compute_${lowest},code=compute_${lowest})

ptxprobe_cuda_objects(relocatable FLAGS -rdc=true
                      SOURCES scenarios/separate_compilation.cu scenarios/separate_library.cu)
set(device_link ${CMAKE_CURRENT_BINARY_DIR}/device_link.o)
add_custom_command(
  OUTPUT ${device_link}
  COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} -ccbin ${CMAKE_CXX_COMPILER} -dlink -Xcompiler=-fPIC
          --cudadevrt=none ${with_sass} ${relocatable} -o ${device_link}
  DEPENDS ${relocatable}
  VERBATIM)
list(APPEND objects ${relocatable} ${device_link})

set(take_turns ${PROJECT_BINARY_DIR}/share/ptxprobe/tests/take_turns.ptx)
ptxprobe_nvcc(${take_turns} scenarios/take_turns.cu -ptx -arch=compute_${lowest})
install(FILES ${take_turns} DESTINATION share/ptxprobe/tests)
ptxprobe_driver_program(process-scenarios scenarios/contexts.cpp scenarios/devices.cpp
                        scenarios/process_main.cpp ${take_turns})
target_link_libraries(process-scenarios PRIVATE Threads::Threads)
ptxprobe_driver_program(nvrtc-scenario scenarios/nvrtc_main.cpp)

add_library(launch-logger MODULE scenarios/launch_logger.cpp)
target_link_libraries(launch-logger PRIVATE deps::cuda_headers ${CMAKE_DL_LIBS})
set_target_properties(launch-logger PROPERTIES CXX_VISIBILITY_PRESET default
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/libexec/ptxprobe)
install(TARGETS launch-logger DESTINATION libexec/ptxprobe)

add_library(plugin MODULE scenarios/plugin.cpp)
target_link_libraries(plugin PRIVATE deps::cuda_headers CUDA::cuda_driver ${CMAKE_DL_LIBS})
set_target_properties(plugin PROPERTIES SKIP_BUILD_RPATH ON
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/libexec/ptxprobe)
install(TARGETS plugin DESTINATION libexec/ptxprobe)
foreach(host plugin-host plugin-host-asan)
  add_executable(${host} scenarios/plugin_host.cpp)
  target_link_libraries(${host} PRIVATE ${CMAKE_DL_LIBS})
  ptxprobe_libexec(${host})
endforeach()
target_compile_options(plugin-host-asan PRIVATE -fsanitize=address)
target_link_options(plugin-host-asan PRIVATE -fsanitize=address)
