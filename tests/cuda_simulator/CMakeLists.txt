# Stand-ins for NVIDIA's libraries, which run kernels on the CPU. See README.md.
set(GRAPHRUN_SIMULATOR_FOLDER ${PROJECT_BINARY_DIR}/cuda_simulator CACHE INTERNAL "")
add_custom_target(cuda_simulator)

function(graphrun_add_mock target file)
  add_library(${target} MODULE ${ARGN})
  get_filename_component(folder ${GRAPHRUN_SIMULATOR_FOLDER}/${file} DIRECTORY)
  get_filename_component(name ${file} NAME)
  set_target_properties(${target} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${folder} OUTPUT_NAME ${name} PREFIX "" SUFFIX ""
                                             UNITY_BUILD OFF)
  target_include_directories(${target} PRIVATE $<TARGET_PROPERTY:graphrun_cuda_platform,INTERFACE_INCLUDE_DIRECTORIES>)
  target_link_libraries(${target} PRIVATE ${CMAKE_DL_LIBS} Threads::Threads)
  # Fibers and caught faults jump between stacks, which sanitizers and shadow stacks take for bugs.
  target_compile_options(${target} PRIVATE -fno-sanitize=all -fcf-protection=none)
  # Unique symbols would keep a mock loaded after dlclose, unlike the C library that it stands for.
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-fno-gnu-unique>)
  add_dependencies(cuda_simulator ${target})
endfunction()

graphrun_add_mock(mock_cuda libcuda.so.1 driver.cpp executor.cpp tensor_maps.cpp)
target_link_options(mock_cuda PRIVATE LINKER:-soname,libcuda.so.1)
# A tail call would give up a frame that a fiber comes back to.
set_source_files_properties(executor.cpp PROPERTIES COMPILE_OPTIONS "-O1;-fno-optimize-sibling-calls")

# Clang 19 does not check the alignment of a whole struct's load or store, which is what a vector access is.
find_program(GRAPHRUN_SIMULATOR_COMPILER g++ REQUIRED)
graphrun_add_mock(mock_nvrtc libnvrtc.so.99 nvrtc.cpp)
target_compile_definitions(mock_nvrtc PRIVATE HOST_COMPILER="${GRAPHRUN_SIMULATOR_COMPILER}"
                                              SHIM="${CMAKE_CURRENT_SOURCE_DIR}/warpgroups.h")
graphrun_add_mock(mock_builtins libnvrtc-builtins.so.99.0 empty.cpp)
target_link_options(mock_builtins PRIVATE LINKER:-soname,libnvrtc-builtins.so.99.0)

# In a folder of their own, so that a test can run with or without them.
graphrun_add_mock(mock_cublas libraries/libcublasLt.so.99 cublas.cpp)
graphrun_add_mock(mock_cudnn libraries/libcudnn.so.9 cudnn.cpp)
graphrun_add_mock(mock_cudnn_part libraries/libcudnn_graph.so.9 cudnn_part.cpp)
foreach(part ops cnn heuristic engines_precompiled engines_runtime_compiled)
  file(MAKE_DIRECTORY ${GRAPHRUN_SIMULATOR_FOLDER}/libraries)
  file(CREATE_LINK libcudnn_graph.so.9 ${GRAPHRUN_SIMULATOR_FOLDER}/libraries/libcudnn_${part}.so.9 SYMBOLIC)
endforeach()

# Makes `target` depend on the simulator and gives it the folder as the macro GRAPHRUN_SIMULATOR_FOLDER.
function(graphrun_use_simulator target)
  add_dependencies(${target} cuda_simulator)
  target_compile_definitions(${target} PRIVATE GRAPHRUN_SIMULATOR_FOLDER="${GRAPHRUN_SIMULATOR_FOLDER}")
endfunction()
