# ptxprobe-bench, and the programs and kernels that it runs.
set(data_dir share/ptxprobe/benchmarks)

file(GLOB scripts CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} bench/*.py)
foreach(script ${scripts})
  configure_file(${script} ${PROJECT_BINARY_DIR}/${data_dir}/${script} COPYONLY)
endforeach()
install(FILES ${scripts} DESTINATION ${data_dir}/bench)
configure_file(ptxprobe-bench ${PROJECT_BINARY_DIR}/libexec/ptxprobe/ptxprobe-bench COPYONLY)
install(PROGRAMS ptxprobe-bench DESTINATION libexec/ptxprobe)

set(kernels ${PROJECT_BINARY_DIR}/${data_dir}/kernels)
list(GET PTXPROBE_CUDA_ARCHITECTURES 0 lowest)
set(targets)
foreach(arch ${PTXPROBE_CUDA_ARCHITECTURES})
  list(APPEND targets -gencode=arch=compute_${arch},code=sm_${arch}
                      -gencode=arch=compute_${arch},code=compute_${arch})
endforeach()
ptxprobe_nvcc(${kernels}.fatbin kernels.cu -fatbin -lineinfo ${targets})
ptxprobe_nvcc(${kernels}.ptx kernels.cu -ptx -lineinfo -arch=compute_${lowest})
install(FILES ${kernels}.fatbin ${kernels}.ptx DESTINATION ${data_dir})

ptxprobe_driver_program(bench-workloads problem.cpp run_workloads.cpp ${kernels}.fatbin ${kernels}.ptx)

ptxprobe_runtime_program(slow-programs profile/slow_programs.cu)
ptxprobe_runtime_program(address-floor floors/addresses.cu)
ptxprobe_runtime_program(timeline-floor floors/timeline.cu)

add_executable(ptxprobe-parse-speed parse_speed.cpp)
target_link_libraries(ptxprobe-parse-speed PRIVATE ptxparse deps::fmt)
ptxprobe_libexec(ptxprobe-parse-speed)

add_subdirectory(html)
add_subdirectory(rewriting)
add_subdirectory(trace)
