ptxprobe_library(results *.cpp */*.cpp)
target_link_libraries(results PUBLIC probes runtime_collector)

# tables_of() calls add_NAME_tables() for each tables/NAME.cpp.
file(GLOB names CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/tables tables/*.cpp)
list(TRANSFORM names REPLACE "(.*)\\.cpp" "add_\\1_tables")
list(JOIN names ", " functions)
file(CONFIGURE OUTPUT all_tables.cpp @ONLY CONTENT [[
#include "results/tables/tables.h"
namespace ptxprobe {
using AddTables = void(const Results&, std::vector<Table>&);
AddTables @functions@;
std::vector<Table> tables_of(const Results& results) {
  std::vector<Table> tables;
  for (AddTables* add : {@functions@}) add(results, tables);
  return tables;
}
}
]])
target_sources(results PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/all_tables.cpp)
