ptxprobe_test(probes_test SOURCES *.cpp LIBRARIES probes)

# The python3 on PATH, where test.sh puts the judges' own.
add_test(NAME schema.judged COMMAND env python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/schema_test.py)
set_tests_properties(schema.judged PROPERTIES SKIP_RETURN_CODE 77)
