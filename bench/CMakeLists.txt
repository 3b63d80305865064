find_package(benchmark REQUIRED)

file(GLOB cpu_sources CONFIGURE_DEPENDS cpu/*.cpp)
add_executable(cpu_bench ${cpu_sources})
graphrun_expose_folder(cpu_bench PRIVATE)
target_link_libraries(cpu_bench PRIVATE graphrun_runtime benchmark::benchmark)
add_subdirectory(embedding)
