# The python3 on PATH, where test.sh puts the judges' own.
foreach(name blocks results processes plugin notebook)
  add_test(NAME python.${name}
           COMMAND env python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/run.py ${name}_test.py)
  set_tests_properties(python.${name} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 900 ENVIRONMENT
    "PYTHONPATH=${PROJECT_BINARY_DIR}/lib/python;LD_LIBRARY_PATH=$<TARGET_FILE_DIR:standin_cuda>:$<TARGET_FILE_DIR:standin_cupti>;PTXPROBE_JUDGES=${PROJECT_BINARY_DIR}/judges")
endforeach()
