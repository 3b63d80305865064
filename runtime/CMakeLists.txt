add_subdirectory(cuda/platform)
