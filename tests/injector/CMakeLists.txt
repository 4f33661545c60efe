ptxprobe_test(injector_test
  SOURCES fixture.cpp gaps_test.cpp hazards_test.cpp modules_test.cpp sites_test.cpp
  LIBRARIES injector injector_assemble deps::fmt)

add_subdirectory(assemble)
add_subdirectory(code)
