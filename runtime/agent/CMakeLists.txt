add_library(ptxprobe_agent SHARED)
ptxprobe_sources(ptxprobe_agent standard_headers *.cpp */*.cpp)
foreach(script frameworks cupy_kernels triton_calls torch_lines inductor_lines xla_lines tensors)
  ptxprobe_embed(ptxprobe_agent ptxprobe_${script}_py ${CMAKE_CURRENT_SOURCE_DIR}/python/${script}.py)
endforeach()
target_link_libraries(ptxprobe_agent PRIVATE
  runtime_abi flush_fatbin deps::cupti_headers deps::cuda_headers Threads::Threads ${CMAKE_DL_LIBS})

# The program may bring another C++ library, or none. A sanitized one shares its own.
if(NOT PTXPROBE_SANITIZE)
  target_link_options(ptxprobe_agent PRIVATE -static-libstdc++ -static-libgcc)
endif()
target_link_options(ptxprobe_agent PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:-Bsymbolic
  LINKER:--gc-sections LINKER:-z,defs LINKER:-z,now LINKER:-z,nodelete)
set_target_properties(ptxprobe_agent PROPERTIES
  OUTPUT_NAME ptxprobe-agent
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/ptxprobe
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)

# The hooks on dlsym and dlopen must end in a tail call in every kind of build, and ASan calls dlsym
# before it is set up.
set_source_files_properties(hooks/loader.cpp PROPERTIES
  SKIP_PRECOMPILE_HEADERS ON
  SKIP_UNITY_BUILD_INCLUSION ON
  COMPILE_OPTIONS "-O2;-foptimize-sibling-calls;-fno-sanitize=all;-fno-profile-arcs")

install(TARGETS ptxprobe_agent LIBRARY DESTINATION lib/ptxprobe)

# The name under which it is preloaded. session/preload.cpp says why.
set(preloaded_name ${PROJECT_BINARY_DIR}/lib/ptxprobe/libptxprobe-agent.so-before-libasan.so)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/lib/ptxprobe)
file(CREATE_LINK libptxprobe-agent.so ${preloaded_name} SYMBOLIC)
install(FILES ${preloaded_name} DESTINATION lib/ptxprobe)

configure_file(../include/ptxprobe/phase.h ${PROJECT_BINARY_DIR}/include/ptxprobe/phase.h COPYONLY)
install(FILES ../include/ptxprobe/phase.h DESTINATION include/ptxprobe)
