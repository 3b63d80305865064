file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(graphrun_cuda_platform STATIC ${sources})
target_link_libraries(graphrun_cuda_platform PUBLIC graphrun_codegen PRIVATE ${CMAKE_DL_LIBS})

# Exposes this folder alone, so that it cannot come to include the rest of the runtime.
set(root ${PROJECT_BINARY_DIR}/layers/cuda_platform)
file(MAKE_DIRECTORY ${root}/runtime/cuda)
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${root}/runtime/cuda/platform SYMBOLIC)
target_include_directories(graphrun_cuda_platform PUBLIC ${root})

find_path(GRAPHRUN_JSON_INCLUDE nlohmann/json.hpp REQUIRED)
target_include_directories(graphrun_cuda_platform SYSTEM PRIVATE ${GRAPHRUN_JSON_INCLUDE})
