add_library(runtime_collector STATIC
  accumulator.cpp
  captures.cpp
  collector.cpp
  decoder.cpp
  drain.cpp
  ledger.cpp
  mirrors.cpp
  record.cpp
  router.cpp
  session.cpp
  shared_words.cpp
  table.cpp
  totals.cpp
  twin_tables.cpp)
target_link_libraries(runtime_collector PUBLIC runtime_abi Threads::Threads)
