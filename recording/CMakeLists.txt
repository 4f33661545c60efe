find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)

ptxprobe_library(recording *.cpp format/*.cpp)
target_include_directories(recording SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})
target_link_libraries(recording PUBLIC results)
target_compile_definitions(recording PRIVATE PTXPROBE_VERSION="${PROJECT_VERSION}")
