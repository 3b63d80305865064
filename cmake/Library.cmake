# libgraphrun.so: the engine, the C API and the command's code. It needs only the C library, and exports only
# the names that start with graphrun_.
set(exports ${PROJECT_SOURCE_DIR}/runtime/api/exports.map)

add_library(graphrun_library SHARED)
add_library(graphrun::graphrun ALIAS graphrun_library)
set_target_properties(graphrun_library PROPERTIES OUTPUT_NAME graphrun EXPORT_NAME graphrun SOVERSION 0
                                                  LINK_DEPENDS ${exports})
target_link_libraries(graphrun_library PRIVATE graphrun_api graphrun_tools)
target_include_directories(graphrun_library INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/runtime/api/include>)

# It is never unloaded, since its threads and the GPU's libraries outlive any one model.
target_link_options(graphrun_library PRIVATE LINKER:--version-script=${exports} LINKER:-z,nodelete)

# Sanitizers work by replacing parts of the C++ runtime, which they can only do if it is shared.
if(NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  target_link_options(graphrun_library PRIVATE -static-libstdc++ -static-libgcc LINKER:--no-undefined)
endif()
