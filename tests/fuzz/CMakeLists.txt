option(GRAPHRUN_FUZZER "Link the fuzz targets to libFuzzer, which needs Clang" OFF)

# Every build compiles the targets, so that they keep up with the readers.
add_library(graphrun_fuzz_targets OBJECT graph_mutation.cpp mutator.cpp targets.cpp)
target_include_directories(graphrun_fuzz_targets PRIVATE ${PROJECT_BINARY_DIR}/layers/tests ${PROJECT_BINARY_DIR}/layers/tools
                                                         ${PROJECT_SOURCE_DIR}/runtime/api/include)
target_link_libraries(graphrun_fuzz_targets PUBLIC graphrun_runtime $<TARGET_NAME_IF_EXISTS:graphrun_serve>)

if(GRAPHRUN_FUZZER)
  foreach(layer graph serialization ir)
    target_compile_options(graphrun_${layer} PRIVATE -fsanitize=fuzzer-no-link)
  endforeach()
  if(GRAPHRUN_SERVER)
    target_compile_options(graphrun_serve PRIVATE -fsanitize=fuzzer-no-link)
  endif()
  add_executable(fuzz_readers)
  target_link_libraries(fuzz_readers PRIVATE graphrun_fuzz_targets graphrun_api)
  target_link_options(fuzz_readers PRIVATE -fsanitize=fuzzer)
endif()
