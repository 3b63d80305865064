# What a program that embeds graphrun pays: these see only the public API.
find_package(benchmark REQUIRED)
add_executable(call_overhead call_overhead.cpp)
target_link_libraries(call_overhead PRIVATE graphrun::graphrun benchmark::benchmark_main)
add_executable(memory_soak memory_soak.cpp)
target_link_libraries(memory_soak PRIVATE graphrun::graphrun)
