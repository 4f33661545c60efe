ptxprobe_library(session *.cpp)
target_link_libraries(session PUBLIC injector recording report PRIVATE ${CMAKE_DL_LIBS})
target_compile_definitions(session PRIVATE PTXPROBE_VERSION="${PROJECT_VERSION}")
