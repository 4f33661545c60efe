ptxprobe_library(report *.cpp */*.cpp)
target_link_libraries(report PUBLIC results PRIVATE recording deps::sqlite ${CMAKE_DL_LIBS})

# The scripts become one, in this order, and share its scope.
set(styles theme.css layout.css tables.css source.css charts.css)
set(scripts
  dom.js format.js table.js tooltip.js scale.js plot.js axes.js
  source.js findings.js roofline.js flame_graph.js
  tracks.js track_painter.js timeline_view.js timeline.js heat_view.js heat_map.js
  histograms.js probe_tables.js time_spent.js losses.js main.js)
set(folder ${CMAKE_CURRENT_SOURCE_DIR}/html/page)
list(TRANSFORM styles PREPEND ${folder}/)
list(TRANSFORM scripts PREPEND ${folder}/)
set(page ${CMAKE_CURRENT_BINARY_DIR}/page.html)
add_custom_command(OUTPUT ${page}
  COMMAND ${CMAKE_COMMAND} -DSHELL=${folder}/page.html "-DSTYLES=${styles}" "-DSCRIPTS=${scripts}"
          -DOUTPUT=${page} -P ${CMAKE_CURRENT_SOURCE_DIR}/html/Bundle.cmake
  DEPENDS html/Bundle.cmake ${folder}/page.html ${styles} ${scripts}
  VERBATIM)
ptxprobe_embed(report ptxprobe_html_page ${page})
