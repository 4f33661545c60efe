ptxprobe_library(support *.cpp)
