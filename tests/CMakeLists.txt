find_package(GTest REQUIRED)

# Makes the executable <name>_tests from the sources in the folder <name>, linked to the given targets.
function(graphrun_add_tests name)
  file(GLOB sources CONFIGURE_DEPENDS ${name}/*.cpp)
  add_executable(${name}_tests ${sources})
  graphrun_expose_folder(${name}_tests PRIVATE)
  target_link_libraries(${name}_tests PRIVATE ${ARGN} GTest::gtest_main)
  target_compile_options(${name}_tests PRIVATE -O0)  # the work is done in the libraries
  add_test(NAME ${name} COMMAND ${name}_tests --gtest_brief=1)
endfunction()

graphrun_add_tests(graph graphrun_graph)
graphrun_add_tests(serialization graphrun_serialization)
target_compile_definitions(serialization_tests PRIVATE GRAPHRUN_SAMPLES="${CMAKE_CURRENT_SOURCE_DIR}/serialization/data")

add_subdirectory(cuda_simulator)
graphrun_add_tests(cuda_platform graphrun_cuda_platform)
graphrun_use_simulator(cuda_platform_tests)
