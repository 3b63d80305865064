# Boost's Asio and Beast are header-only.
find_path(GRAPHRUN_BEAST_INCLUDE boost/beast/http.hpp REQUIRED)
file(GLOB serve_sources CONFIGURE_DEPENDS *.cpp)
add_library(graphrun_serve STATIC ${serve_sources})
target_include_directories(graphrun_serve PRIVATE ${PROJECT_BINARY_DIR}/layers/tools
                                                  ${PROJECT_SOURCE_DIR}/runtime/api/include)
target_include_directories(graphrun_serve SYSTEM PRIVATE ${GRAPHRUN_BEAST_INCLUDE})
target_link_libraries(graphrun_serve PRIVATE graphrun_runtime)
target_compile_definitions(graphrun_serve INTERFACE GRAPHRUN_HAS_SERVER)

# The sources that include Asio are a batch of their own, since they take as long to compile as the rest.
file(GLOB asio_sources http_*.cpp)
set_source_files_properties(${serve_sources} PROPERTIES UNITY_GROUP models)
set_source_files_properties(${asio_sources} PROPERTIES UNITY_GROUP http)
set_target_properties(graphrun_serve PROPERTIES UNITY_BUILD_MODE GROUP)
