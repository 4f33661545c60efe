ptxprobe_library(ptxparse *.cpp image/*.cpp)
target_link_libraries(ptxparse PRIVATE deps::lz4 deps::zstd)

if(PTXPROBE_SANITIZE)
  # Its tests parse so much text that optimising pays, even without the precompiled header.
  target_compile_options(ptxparse PRIVATE -O1)
  set_target_properties(ptxparse PROPERTIES DISABLE_PRECOMPILE_HEADERS ON)
endif()
