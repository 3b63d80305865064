graphrun_add_layer(codegen DEPENDS ir EXCLUDE "cpu/")
