ptxprobe_library(probes *.cpp)
target_link_libraries(probes PRIVATE deps::yaml nlohmann_json::nlohmann_json)

install(FILES spec.schema.json DESTINATION share/ptxprobe)
