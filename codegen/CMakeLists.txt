graphrun_add_layer(codegen DEPENDS ir EXCLUDE "cpu/")
add_subdirectory(cpu)
