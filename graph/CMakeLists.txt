graphrun_add_layer(graph)
find_path(GRAPHRUN_FMT_INCLUDE fmt/format-inl.h REQUIRED)
find_path(GRAPHRUN_XXHASH_INCLUDE xxhash.h REQUIRED)
target_include_directories(graphrun_graph SYSTEM PUBLIC ${GRAPHRUN_FMT_INCLUDE} ${GRAPHRUN_XXHASH_INCLUDE})
target_link_libraries(graphrun_graph PUBLIC Threads::Threads)
target_link_options(graphrun_graph INTERFACE LINKER:--build-id=sha1)  # for build_identity()

# Whole weight tensors pass through these loops, even in unoptimised builds.
set_source_files_properties(tensor.cpp strided_copy.cpp hash.cpp compare.cpp random.cpp
                            PROPERTIES COMPILE_OPTIONS -O2)
