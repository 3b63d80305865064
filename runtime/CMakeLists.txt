add_subdirectory(cuda/platform)
# These loops are not generated, and GCC makes vectors of them only at -O3.
set_source_files_properties(cpu/byte_winograd_routine.cpp cpu/scan_routine.cpp cpu/scatter_routine.cpp cpu/sort_routine.cpp
                            PROPERTIES COMPILE_OPTIONS -O3)
graphrun_add_layer(runtime DEPENDS codegen codegen_cpu serialization EXCLUDE "api/|cuda/platform/")
target_link_libraries(graphrun_runtime PUBLIC graphrun_cuda_platform)
add_subdirectory(api)
