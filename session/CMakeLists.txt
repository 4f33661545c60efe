ptxprobe_library(session *.cpp stacks/*.cpp profile/*.cpp)
set_source_files_properties(stacks/symbolizer.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_link_libraries(session PUBLIC injector recording report
                      PRIVATE deps::cuda_headers deps::llvm ${CMAKE_DL_LIBS})
target_compile_definitions(session PRIVATE PTXPROBE_VERSION="${PROJECT_VERSION}")
