add_library(test_support STATIC)
ptxprobe_test_sources(test_support process.cpp temp_dir.cpp)
target_sources(test_support INTERFACE no_user_cache.cpp)

# Optimised, since it reads large results.
ptxprobe_library(test_probed_run live_run.cpp probed_run.cpp scrape.cpp)
target_link_libraries(test_probed_run PUBLIC test_support runtime_abi nlohmann_json::nlohmann_json)
