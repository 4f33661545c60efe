ptxprobe_test(recording_test SOURCES *.cpp format/*.cpp LIBRARIES recording)
