# The server sees the engine only through the public headers. Boost.Beast and nlohmann-json are header-only.
find_path(GRAPHRUN_BEAST_INCLUDE boost/beast/http.hpp REQUIRED)
file(GLOB serve_sources CONFIGURE_DEPENDS *.cpp)
add_library(graphrun_serve STATIC ${serve_sources})
target_include_directories(graphrun_serve PRIVATE ${PROJECT_BINARY_DIR}/layers/tools
                                                  ${PROJECT_SOURCE_DIR}/runtime/api/include)
target_include_directories(graphrun_serve SYSTEM PRIVATE ${GRAPHRUN_BEAST_INCLUDE})
target_compile_definitions(graphrun_serve INTERFACE GRAPHRUN_HAS_SERVER)
