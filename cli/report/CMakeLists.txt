# Results and their formats need no compiler, so they are a library of their own.
add_library(cli_report STATIC
  aggregates.cpp
  disturbance.cpp
  first_events.cpp
  json_events.cpp
  json_report.cpp
  json_values.cpp
  output.cpp
  replacement.cpp
  source_lines.cpp
  spread.cpp
  status_line.cpp
  terminal.cpp
  text_events.cpp
  text_histogram.cpp
  text_report.cpp
  text_rows.cpp
  text_summary.cpp
  text_values.cpp)
target_link_libraries(cli_report PUBLIC runtime_collector probes PRIVATE deps::fmt)

foreach(part flight host exports html)
  add_subdirectory(${part})
endforeach()

add_library(cli_formats STATIC formats.cpp)
target_link_libraries(cli_formats PUBLIC cli_report PRIVATE cli_exports cli_html runtime_trace)
