# Objects rather than an archive: nothing in libgraphrun.so refers to them, yet they are what it is for.
file(GLOB api_sources CONFIGURE_DEPENDS *.cpp)
add_library(graphrun_api OBJECT ${api_sources})
target_include_directories(graphrun_api PUBLIC include)
target_compile_definitions(graphrun_api PRIVATE GRAPHRUN_VERSION="${PROJECT_VERSION}")
target_link_libraries(graphrun_api PUBLIC graphrun_runtime)
