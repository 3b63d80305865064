add_subdirectory(cuda/platform)
graphrun_add_layer(runtime DEPENDS codegen serialization EXCLUDE "api/|cuda/platform/")
add_subdirectory(api)
