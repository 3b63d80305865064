add_subdirectory(cuda/platform)
graphrun_add_layer(runtime DEPENDS ir serialization EXCLUDE "api/|cuda/platform/")
