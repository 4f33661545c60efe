ptxprobe_test(probes_test
  SOURCES code_test.cpp docs_test.cpp error_test.cpp histogram_test.cpp operands_test.cpp
          random_trigger_test.cpp report_test.cpp spec_test.cpp specialise_test.cpp state_test.cpp
          whole_spec_test.cpp
  LIBRARIES probes)

# The python3 on PATH, where test.sh puts the judges' own.
add_test(NAME schema.judged COMMAND env python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/schema_test.py)
set_tests_properties(schema.judged PROPERTIES SKIP_RETURN_CODE 77)
