ptxprobe_test(recording_test SOURCES *.cpp format/*.cpp LIBRARIES recording)

file(ARCHIVE_EXTRACT INPUT ${CMAKE_CURRENT_SOURCE_DIR}/profiles.tar.xz
     DESTINATION ${CMAKE_CURRENT_BINARY_DIR}/profiles)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS profiles.tar.xz)
