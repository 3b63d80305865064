add_executable(build_model build_model.cpp)
add_executable(run_from_c run.c)
add_executable(run_from_cpp run.cpp)
foreach(example build_model run_from_c run_from_cpp)
  target_link_libraries(${example} PRIVATE graphrun::graphrun)
endforeach()

# The example model, for the command to run.
add_custom_command(OUTPUT ${PROJECT_BINARY_DIR}/pythagoras.fb
                   COMMAND build_model ${PROJECT_BINARY_DIR}/pythagoras.fb DEPENDS build_model VERBATIM)
add_custom_target(example_model ALL DEPENDS ${PROJECT_BINARY_DIR}/pythagoras.fb)
