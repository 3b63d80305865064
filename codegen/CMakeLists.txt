graphrun_add_layer(codegen DEPENDS ir EXCLUDE "cpu/")

# The fixed bodies of CUDA kernels, which NVRTC compiles at run time.
file(GLOB device_files CONFIGURE_DEPENDS cuda/device/*)
set(embedded ${CMAKE_CURRENT_BINARY_DIR}/device_files.inc)
set(embed ${PROJECT_SOURCE_DIR}/cmake/EmbedFiles.cmake)
add_custom_command(
  OUTPUT ${embedded}
  COMMAND ${CMAKE_COMMAND} -DFOLDER=${CMAKE_CURRENT_SOURCE_DIR}/cuda/device -DOUTPUT=${embedded} -P ${embed}
  DEPENDS ${device_files} ${embed})
target_sources(graphrun_codegen PRIVATE ${embedded})
target_include_directories(graphrun_codegen PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
set_source_files_properties(cuda/device_code.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

add_subdirectory(cpu)
