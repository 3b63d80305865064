# Every build compiles the targets, so that they keep up with the readers. The preset `fuzz` links them to libFuzzer.
add_library(graphrun_fuzz_targets OBJECT targets.cpp zip_mutator.cpp)
target_include_directories(graphrun_fuzz_targets PRIVATE ${PROJECT_BINARY_DIR}/layers/tests)
target_link_libraries(graphrun_fuzz_targets PUBLIC graphrun_ir graphrun_serialization)

if(CMAKE_CXX_FLAGS MATCHES "fuzzer-no-link")
  add_executable(fuzz_readers)
  target_link_libraries(fuzz_readers PRIVATE graphrun_fuzz_targets)
  target_link_options(fuzz_readers PRIVATE -fsanitize=fuzzer)
endif()
