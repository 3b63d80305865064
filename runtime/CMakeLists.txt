add_subdirectory(cuda/platform)
graphrun_add_layer(runtime DEPENDS codegen codegen_cpu serialization EXCLUDE "api/|cuda/platform/")
target_link_libraries(graphrun_runtime PUBLIC graphrun_cuda_platform)
add_subdirectory(api)
