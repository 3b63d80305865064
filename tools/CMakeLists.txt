# The command's code, which cmake/Library.cmake puts in libgraphrun.so, and the small program in front of it.
file(GLOB command_sources CONFIGURE_DEPENDS command/*.cpp)
if(NOT GRAPHRUN_SERVER)
  list(FILTER command_sources EXCLUDE REGEX "/serve\\.cpp$")
endif()
add_library(graphrun_tools OBJECT ${command_sources})
graphrun_expose_folder(graphrun_tools PRIVATE)
find_path(GRAPHRUN_CLI11_INCLUDE CLI/App.hpp REQUIRED)
target_include_directories(graphrun_tools SYSTEM PRIVATE ${GRAPHRUN_CLI11_INCLUDE})
target_link_libraries(graphrun_tools PUBLIC graphrun_api graphrun_cuda_platform)

if(GRAPHRUN_SERVER)
  target_link_libraries(graphrun_tools PRIVATE graphrun_serve)
  add_subdirectory(serve)
endif()

add_executable(graphrun main.cpp)
target_link_libraries(graphrun PRIVATE graphrun_library)
target_link_options(graphrun PRIVATE LINKER:--as-needed)
