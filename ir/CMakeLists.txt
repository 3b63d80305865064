graphrun_add_layer(ir DEPENDS graph)

# The interpreter folds whole weight tensors, even in unoptimised builds.
file(GLOB interpreter_sources interpreter/*.cpp)
set_source_files_properties(${interpreter_sources} PROPERTIES COMPILE_OPTIONS "-O2;-ftree-vectorize")
