ptxprobe_library(lifter *.cpp rules/*.cpp)
target_link_libraries(lifter PUBLIC ptxparse PRIVATE support)
