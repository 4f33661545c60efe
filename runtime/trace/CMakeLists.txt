find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)

add_library(runtime_trace STATIC chunks.cpp payloads.cpp record_packer.cpp record_unpacker.cpp)
target_include_directories(runtime_trace SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})
target_link_libraries(runtime_trace PUBLIC runtime_abi)
