# Builds the CUDA programs that samples, tests and benchmarks probe. nvcc is called directly, as
# users call it, and so sees none of the project's compiler settings.

set(PTXPROBE_CUDA_ARCHITECTURES 75 90 CACHE STRING
    "Compute capabilities, lowest first, for which the CUDA programs carry SASS and PTX")

# ptxprobe_nvcc(OUTPUT SOURCE FLAGS...): a rule that compiles one CUDA C++ file.
function(ptxprobe_nvcc output source)
  get_filename_component(folder ${output} DIRECTORY)
  file(MAKE_DIRECTORY ${folder})
  get_filename_component(name ${output} NAME)
  set(depfile ${CMAKE_CURRENT_BINARY_DIR}/${name}.d)
  set(warnings)
  if(PTXPROBE_WERROR AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)  # Clang warns of CUDA's own headers.
    set(warnings -Xcompiler=-Wall,-Wextra -Werror=all-warnings)
  endif()
  add_custom_command(
    OUTPUT ${output}
    COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} -ccbin ${CMAKE_CXX_COMPILER} -std=c++17 -O1
            -Xcompiler=-fPIC ${warnings} -I${PROJECT_SOURCE_DIR} ${ARGN} -MD -MF ${depfile}
            ${CMAKE_CURRENT_SOURCE_DIR}/${source} -o ${output}
    DEPENDS ${source}
    DEPFILE ${depfile}
    COMMENT "Compiling CUDA ${name}"
    VERBATIM)
endfunction()

# ptxprobe_cuda_objects(LIST SOURCES ... [FLAGS ...] [ARCHITECTURES ...] [SASS_ONLY]): appends
# object files to LIST.
# SASS_ONLY leaves out -lineinfo too, since that embeds PTX text in the machine code.
function(ptxprobe_cuda_objects list)
  cmake_parse_arguments(ARG "SASS_ONLY" "" "SOURCES;FLAGS;ARCHITECTURES" ${ARGN})
  if(NOT ARG_ARCHITECTURES)
    set(ARG_ARCHITECTURES ${PTXPROBE_CUDA_ARCHITECTURES})
  endif()
  foreach(arch ${ARG_ARCHITECTURES})
    list(APPEND ARG_FLAGS -gencode=arch=compute_${arch},code=sm_${arch})
    if(NOT ARG_SASS_ONLY)
      list(APPEND ARG_FLAGS -gencode=arch=compute_${arch},code=compute_${arch})
    endif()
  endforeach()
  if(NOT ARG_SASS_ONLY)
    list(APPEND ARG_FLAGS -lineinfo)
  endif()
  foreach(source ${ARG_SOURCES})
    set(object ${CMAKE_CURRENT_BINARY_DIR}/${source}.o)
    ptxprobe_nvcc(${object} ${source} -c ${ARG_FLAGS})
    list(APPEND ${list} ${object})
  endforeach()
  set(${list} ${${list}} PARENT_SCOPE)
endfunction()

# ptxprobe_libexec(TARGET): puts a program in libexec/ptxprobe, in the build tree and installed.
# It gets no run path, which would lead to the toolkit's stub of the driver.
function(ptxprobe_libexec target)
  set_target_properties(${target} PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/libexec/ptxprobe
    SKIP_BUILD_RPATH ON)
  install(TARGETS ${target} DESTINATION libexec/ptxprobe)
endfunction()

# ptxprobe_runtime_program(NAME FILES...): a program on the static CUDA runtime. Its .cu files are
# compiled by ptxprobe_cuda_objects.
function(ptxprobe_runtime_program name)
  set(cuda_sources ${ARGN})
  set(files ${ARGN})
  list(FILTER cuda_sources INCLUDE REGEX "\\.cu$")
  list(FILTER files EXCLUDE REGEX "\\.cu$")
  ptxprobe_cuda_objects(files SOURCES ${cuda_sources})
  add_executable(${name} ${files})
  set_target_properties(${name} PROPERTIES LINKER_LANGUAGE CXX)
  target_link_libraries(${name} PRIVATE CUDA::cudart_static Threads::Threads ${CMAKE_DL_LIBS})
  ptxprobe_libexec(${name})
endfunction()

# ptxprobe_driver_program(NAME FILES...): a program linked against the driver.
function(ptxprobe_driver_program name)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE deps::cuda_headers CUDA::cuda_driver ${CMAKE_DL_LIBS})
  ptxprobe_libexec(${name})
endfunction()
