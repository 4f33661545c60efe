# The Python packages in the build tree, for the tests. The wheel gets them from pyproject.toml.
file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */*.py)
foreach(source ${sources})
  configure_file(${source} ${PROJECT_BINARY_DIR}/lib/python/${source} COPYONLY)
endforeach()
