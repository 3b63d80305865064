# The CPU's code generator, which is the only target that sees LLVM.
find_program(GRAPHRUN_LLVM_CONFIG NAMES llvm-config-19 llvm-config REQUIRED)

function(graphrun_ask_llvm result)
  execute_process(COMMAND ${GRAPHRUN_LLVM_CONFIG} ${ARGN} OUTPUT_VARIABLE answer COMMAND_ERROR_IS_FATAL ANY)
  separate_arguments(answer UNIX_COMMAND "${answer}")
  set(${result} ${answer} PARENT_SCOPE)
endfunction()

graphrun_ask_llvm(llvm_version --version)
if(NOT llvm_version MATCHES "^19\\.")
  message(FATAL_ERROR "LLVM 19 is needed (llvm-19-dev), but ${GRAPHRUN_LLVM_CONFIG} is ${llvm_version}")
endif()
graphrun_ask_llvm(llvm_headers --includedir)
graphrun_ask_llvm(llvm_archives --link-static --libfiles orcjit x86codegen scalaropts)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(graphrun_codegen_cpu STATIC ${sources})
set_source_files_properties(llvm/passes.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)  # its headers are large
target_include_directories(graphrun_codegen_cpu SYSTEM PRIVATE ${llvm_headers})
target_link_libraries(graphrun_codegen_cpu PUBLIC graphrun_codegen PRIVATE ${llvm_archives} Threads::Threads ${CMAKE_DL_LIBS})
graphrun_link_static(graphrun_codegen_cpu z)
graphrun_link_static(graphrun_codegen_cpu zstd)
