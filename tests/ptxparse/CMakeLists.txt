ptxprobe_test(ptxparse_test
  SOURCES analysis_test.cpp compact_vector_test.cpp embedded_lines_test.cpp errors_test.cpp
          facts_test.cpp image_test.cpp limits_test.cpp opcodes_test.cpp plain_instruction_test.cpp
          real_ptx_test.cpp syntax_test.cpp toolkit.cpp
  LIBRARIES ptxparse deps::zstd Threads::Threads)
