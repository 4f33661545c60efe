ptxprobe_library(probes *.cpp)
target_link_libraries(probes PRIVATE support deps::yaml deps::pcre2 nlohmann_json::nlohmann_json)

install(FILES spec.schema.json DESTINATION share/ptxprobe)
