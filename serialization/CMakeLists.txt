graphrun_add_layer(serialization DEPENDS graph)
graphrun_link_static(graphrun_serialization z)

find_path(GRAPHRUN_TOKENIZER_INCLUDE boost/tokenizer.hpp REQUIRED)
target_include_directories(graphrun_serialization SYSTEM PRIVATE ${GRAPHRUN_TOKENIZER_INCLUDE})

find_program(GRAPHRUN_FLATC flatc REQUIRED)
set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
target_include_directories(graphrun_serialization SYSTEM PRIVATE ${generated})

file(GLOB_RECURSE schemas CONFIGURE_DEPENDS *.fbs)
foreach(schema IN LISTS schemas)
  get_filename_component(stem ${schema} NAME_WE)
  add_custom_command(OUTPUT ${generated}/${stem}_generated.h
                     COMMAND ${GRAPHRUN_FLATC} --cpp --scoped-enums -o ${generated} ${schema}
                     DEPENDS ${schema} VERBATIM)
  target_sources(graphrun_serialization PRIVATE ${generated}/${stem}_generated.h)
endforeach()
