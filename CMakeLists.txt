cmake_minimum_required(VERSION 3.22)
project(graphrun VERSION 0.1.0 LANGUAGES C CXX
        DESCRIPTION "Runs saved computation graphs on kernels compiled at run time")

option(GRAPHRUN_TESTS "Build the tests and benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(GRAPHRUN_SERVER "Build `graphrun serve`, which needs the headers of Boost" ${PROJECT_IS_TOP_LEVEL})
option(GRAPHRUN_WERROR "Treat compiler warnings as errors" OFF)

# Inside another project nobody edits our sources, and batches halve the build.
if(NOT PROJECT_IS_TOP_LEVEL AND NOT DEFINED CMAKE_UNITY_BUILD)
  set(CMAKE_UNITY_BUILD ON)
endif()

include(cmake/Toolchain.cmake)
include(cmake/Layer.cmake)

add_subdirectory(graph)
add_subdirectory(serialization)
add_subdirectory(ir)
add_subdirectory(codegen)
add_subdirectory(runtime)
add_subdirectory(tools)
include(cmake/Library.cmake)
include(cmake/OldGlibc.cmake)

if(PROJECT_IS_TOP_LEVEL)
  add_subdirectory(examples)
  include(cmake/Install.cmake)
  include(cmake/Package.cmake)
endif()

if(GRAPHRUN_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(bench)
endif()
