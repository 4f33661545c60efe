ptxprobe_library(ptxparse *.cpp image/*.cpp)
target_link_libraries(ptxparse PRIVATE deps::lz4 deps::zstd)
