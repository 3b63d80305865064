add_subdirectory(cuda/platform)
graphrun_add_layer(runtime DEPENDS codegen codegen_cpu serialization EXCLUDE "api/|cuda/platform/")
add_subdirectory(api)
