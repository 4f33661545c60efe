ptxprobe_library(injector *.cpp */*.cpp checks/*/*.cpp)
target_link_libraries(injector PUBLIC ptxparse probes lifter runtime_abi
                      PRIVATE emit_ptx deps::llvm deps::zstd nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
target_link_options(injector INTERFACE LINKER:--build-id=sha1)  # Part of every key of the cache.
