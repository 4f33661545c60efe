# The device code ships inside the programs: the emitters and checks.cu as PTX, which the injector
# links into twins, and flush.cu as a fatbin, which the agent loads.

function(ptxprobe_device_code target source output)
  add_custom_command(
    OUTPUT ${output}
    COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} -std=c++17 -I${PROJECT_SOURCE_DIR} ${ARGN}
            ${PTXPROBE_NVCC_OPTIONS}
            "$<$<BOOL:${PTXPROBE_WERROR}>:--Werror;all-warnings>"
            -MD -MF ${output}.d ${CMAKE_CURRENT_SOURCE_DIR}/${source} -o ${output}
    DEPENDS ${source}
    DEPFILE ${CMAKE_CURRENT_BINARY_DIR}/${output}.d
    COMMAND_EXPAND_LISTS VERBATIM)
  add_library(${target} STATIC ${CMAKE_CURRENT_BINARY_DIR}/${output})
  ptxprobe_embed(${target} ptxprobe_${target} ${CMAKE_CURRENT_BINARY_DIR}/${output})
endfunction()

ptxprobe_device_code(emit_ptx emit.cu emit.ptx -ptx -rdc=true -arch=compute_75)
ptxprobe_device_code(flight_emit_ptx emit.cu flight_emit.ptx -ptx -rdc=true -arch=compute_75
                     -DPTXPROBE_FLIGHT_RECORDER)
ptxprobe_device_code(bundle_ptx emit_bundle.cu bundle.ptx -ptx -rdc=true -arch=compute_75)
ptxprobe_device_code(checks_ptx checks.cu checks.ptx -ptx -rdc=true -arch=compute_75)
target_link_libraries(emit_ptx INTERFACE flight_emit_ptx bundle_ptx checks_ptx)

# Machine code for every family of GPUs from sm_75 on that this toolkit knows, since a driver that
# is older than the toolkit cannot assemble its PTX.
execute_process(COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} --list-gpu-code
                OUTPUT_VARIABLE known_code COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL "sm_(75|[89]0|1[0-9]0)" flush_code "${known_code}")
list(REMOVE_DUPLICATES flush_code)
list(JOIN flush_code "," flush_code)
ptxprobe_device_code(flush_fatbin flush.cu flush.fatbin -fatbin
                     -gencode=arch=compute_75,code=[${flush_code},compute_75])
