ptxprobe_test(ptxparse_test SOURCES *.cpp LIBRARIES ptxparse deps::zstd Threads::Threads)
