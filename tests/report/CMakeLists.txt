add_library(test_reports STATIC)
ptxprobe_test_sources(test_reports format_fixture.cpp perfetto/perfetto_trace.cpp
                      html/made_up_run.cpp)
target_link_libraries(test_reports PUBLIC report test_support PRIVATE test_paths deps::sqlite)

ptxprobe_test(report_test SOURCES *_test.cpp */*_test.cpp ../results/*.cpp
              LIBRARIES test_probed_run test_reports Threads::Threads)

add_library(test_browser STATIC)
ptxprobe_test_sources(test_browser html/browser/browser.cpp)
target_link_libraries(test_browser PUBLIC support test_support)

# One entry for all its cases, so that they share a browser.
add_executable(page_test)
ptxprobe_test_sources(page_test html/browser/page_test.cpp)
target_link_libraries(page_test PRIVATE test_browser test_paths test_reports GTest::gtest_main)
target_compile_definitions(page_test PRIVATE PROBLEMS="$<TARGET_FILE:sample-problems>")
add_dependencies(page_test ptxprobe ptxprobe_agent sample-problems standin_cuda)
add_test(NAME html.page_in_chromium COMMAND page_test)
set_tests_properties(html.page_in_chromium PROPERTIES
  TIMEOUT 900 SKIP_REGULAR_EXPRESSION "chromium is not installed")
