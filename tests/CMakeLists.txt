find_package(GTest REQUIRED)
add_subdirectory(cuda_simulator)

add_library(graphrun_test_main STATIC main.cpp)
target_link_libraries(graphrun_test_main PUBLIC GTest::gtest)

# Runs the cases of <suite>_tests that match `filter`, with the environment given after it.
function(graphrun_run_tests name suite filter)
  add_test(NAME ${name} COMMAND ${suite}_tests --gtest_brief=1 --gtest_filter=${filter})
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77 ENVIRONMENT "${ARGN}")
endfunction()

# Makes the executable <name>_tests from the sources in the folder <name>, linked to the given targets.
# With ON_DEVICES, the cases that need a GPU are a test of their own, which shows as skipped without one.
function(graphrun_add_tests name)
  cmake_parse_arguments(ARG ON_DEVICES "" "" ${ARGN})
  file(GLOB sources CONFIGURE_DEPENDS ${name}/*.cpp)
  list(FILTER sources EXCLUDE REGEX "/ops/(op_case|.*_cases)\\.cpp$")  # the table is in graphrun_test_support
  add_executable(${name}_tests ${sources})
  graphrun_expose_folder(${name}_tests PRIVATE)
  target_link_libraries(${name}_tests PRIVATE ${ARG_UNPARSED_ARGUMENTS} graphrun_test_main)
  target_compile_options(${name}_tests PRIVATE -O0)  # the work is done in the libraries
  if(ARG_ON_DEVICES)
    graphrun_run_tests(${name} ${name} -*/cuda*)
    graphrun_run_tests(${name}_on_gpu ${name} */cuda*)
  else()
    graphrun_run_tests(${name} ${name} *)
  endif()
endfunction()

function(graphrun_simulate_tests suite filter)
  graphrun_use_simulator(${suite}_tests)
  graphrun_run_tests(${suite}_on_simulated_gpu ${suite} ${filter}
                     GRAPHRUN_CUDA_PATH=${GRAPHRUN_SIMULATOR_FOLDER} GRAPHRUN_SIMULATOR=capability=86)
endfunction()

function(graphrun_simulate_libraries suite filter)
  graphrun_run_tests(${suite}_on_simulated_libraries ${suite} ${filter} GRAPHRUN_CUDA_OPTIONS=prefer-libraries
                     GRAPHRUN_CUDA_PATH=${GRAPHRUN_SIMULATOR_FOLDER}:${GRAPHRUN_SIMULATOR_FOLDER}/libraries)
endfunction()

graphrun_add_tests(graph graphrun_graph)
graphrun_add_tests(serialization graphrun_serialization)
target_compile_definitions(serialization_tests PRIVATE GRAPHRUN_SAMPLES="${CMAKE_CURRENT_SOURCE_DIR}/serialization/data")

graphrun_add_tests(cuda_platform graphrun_cuda_platform)
graphrun_use_simulator(cuda_platform_tests)
graphrun_add_tests(cuda_doctor graphrun_cuda_platform GTest::gmock)
graphrun_use_simulator(cuda_doctor_tests)
file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp ops/op_case.cpp ops/*_cases.cpp)
add_library(graphrun_test_support STATIC ${support_sources})
graphrun_expose_folder(graphrun_test_support PUBLIC)
target_link_libraries(graphrun_test_support PUBLIC graphrun_runtime GTest::gtest)
target_compile_options(graphrun_test_support PRIVATE -O0)

graphrun_add_tests(samediff graphrun_test_support graphrun_serialization)
target_compile_definitions(samediff_tests PRIVATE GRAPHRUN_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
graphrun_add_tests(deeplearning4j graphrun_test_support graphrun_serialization)
graphrun_add_tests(docs graphrun_ir graphrun_serialization)
target_compile_definitions(docs_tests PRIVATE GRAPHRUN_DOCS="${PROJECT_SOURCE_DIR}/docs")
graphrun_add_tests(saved_models ON_DEVICES graphrun_test_support graphrun_serialization)
graphrun_add_tests(ops ON_DEVICES graphrun_test_support)
graphrun_add_tests(runtime graphrun_test_support)
graphrun_add_tests(ir graphrun_ir)
graphrun_add_tests(cuda_compile graphrun_test_support)

# The simulator is slow, so it runs one case of each kind of kernel at other sizes too.
set(any_size_cases softmax transpose conv matmul gather lstm_clips_its_cell layer_norm_of_20 softmax_over_columns
                   attention_of_one_query_in_groups convolve_stem lone_conv_depthwise_volume resident_lstm)
list(TRANSFORM any_size_cases PREPEND :OpsOfAnySize.*/cuda_)
string(JOIN "" simulated_cases Ops.*/cuda_* ${any_size_cases} -*/cuda_persistent_*)
graphrun_simulate_tests(ops ${simulated_cases})
graphrun_simulate_libraries(ops Ops.*/cuda_large_*)

# Runs op cases on a simulated GPU and its libraries, with these settings of the simulator.
function(graphrun_simulate_card name filter settings)
  graphrun_run_tests(ops_${name} ops ${filter} GRAPHRUN_CUDA_OPTIONS=prefer-libraries GRAPHRUN_SIMULATOR=${settings}
                     GRAPHRUN_CUDA_PATH=${GRAPHRUN_SIMULATOR_FOLDER}:${GRAPHRUN_SIMULATOR_FOLDER}/libraries)
endfunction()
set(library_cases */cuda_large_dense_f32:*/cuda_large_conv_f32)
graphrun_simulate_card(when_a_library_call_fails ${library_cases} failing_launches=1)
graphrun_simulate_card(when_all_library_calls_fail ${library_cases} failing_launches=1000)
graphrun_simulate_card(when_cudnn_wants_too_much ${library_cases} "workspace=900000000 memory=800000000")
graphrun_run_tests(ops_in_warpgroups ops
                   OpsOfAnySize.*/cuda_persistent_line:Ops.*/cuda_tiled_attention_*f16:Ops.*/cuda_large_*f16:Ops.*/cuda_integer_*:Ops.*/cuda_gathered_slabs_*:Ops.*/cuda_persistent_*
                   GRAPHRUN_SIMULATOR=capability=90
                   GRAPHRUN_CUDA_PATH=${GRAPHRUN_SIMULATOR_FOLDER})
graphrun_run_tests(ops_in_split_floats ops */cuda_split_floats_*:Ops.*/cuda_short_copies_*:Ops.*/cuda_tiled_attention_*f32
                   GRAPHRUN_SIMULATOR=capability=90 GRAPHRUN_CUDA_PATH=${GRAPHRUN_SIMULATOR_FOLDER})
set(cluster_cases cluster_* resident_* dft_of_rows_in_* ragged_softmax* split_softmax softmax_of_masked_parts_*
                  tiled_attention_decoding_*f16)
list(TRANSFORM cluster_cases PREPEND :Ops.*/cuda_)
string(JOIN "" cluster_cases OpsOfAnySize.*/cuda_cluster_*:OpsOfAnySize.*/cuda_resident_tiles_lstm_in_slices ${cluster_cases})
graphrun_run_tests(ops_in_clusters ops ${cluster_cases} "GRAPHRUN_SIMULATOR=capability=90 multiprocessors=16"
                   GRAPHRUN_CUDA_PATH=${GRAPHRUN_SIMULATOR_FOLDER})
set(exchanging_case Ops.*/cuda_resident_tiles_lstm_of_odd_width_backward)
graphrun_simulate_card(with_room_for_two_turns ${exchanging_case} "multiprocessors=16 cache=24000")
graphrun_simulate_card(with_a_share_of_the_gpu ${exchanging_case} "multiprocessors=16 blocks_at_once=1")
graphrun_run_tests(ops_without_tensor_cores ops Ops.*/cuda_tiled_attention_*f16 GRAPHRUN_CUDA_OPTIONS=as-sm61
                   GRAPHRUN_CUDA_PATH=${GRAPHRUN_SIMULATOR_FOLDER})

# The command's side of the doctor. `expected` is a pattern for its output and then its exit status.
function(graphrun_add_doctor_test name settings expected)
  add_test(NAME ${name} COMMAND sh -c [["$0" "$@"
                                         echo "status $?"]] $<TARGET_FILE:graphrun> ${ARGN})
  set_tests_properties(${name} PROPERTIES PASS_REGULAR_EXPRESSION "${expected}" ENVIRONMENT
                       "GRAPHRUN_CUDA_PATH=${GRAPHRUN_SIMULATOR_FOLDER};GRAPHRUN_SIMULATOR=${settings}")
endfunction()
graphrun_add_doctor_test(doctor_without_libraries "" "passed +matmul\n +passed +convolution.*status 0" doctor)
graphrun_add_doctor_test(doctor_without_gpu init_status=100 "\"usable\": false.*\"remedy\".*status 4" doctor --json)
graphrun_add_tests(onnx ON_DEVICES graphrun_test_support graphrun_serialization GTest::gmock)
graphrun_simulate_tests(onnx */cuda)
graphrun_add_tests(cpu graphrun_test_support GTest::gmock)
foreach(isa sse2 avx2)
  graphrun_run_tests(ops_with_${isa} ops Ops.*/cpu_* GRAPHRUN_CPU_ISA=${isa})
endforeach()
foreach(isa avx2_vnni avx512 avx512_vnni)
  graphrun_run_tests(quantized_ops_with_${isa} ops Ops.*/cpu_integer_*:Ops.*/cpu_packed_* GRAPHRUN_CPU_ISA=${isa})
endforeach()
graphrun_add_tests(api ON_DEVICES graphrun::graphrun)
graphrun_simulate_tests(api Running.*/cuda:Drawing.*/cuda:State.*/cuda:Replays.*/cuda:*MemoryLimit*/cuda:*Cancelled/cuda)
graphrun_run_tests(api_on_simulated_hopper api Running.Attends*/cuda:Running.Multiplies*/cuda:WarmingUp.CompilesARecurrent*/cuda
                   GRAPHRUN_SIMULATOR=capability=90 GRAPHRUN_CUDA_PATH=${GRAPHRUN_SIMULATOR_FOLDER})
graphrun_run_tests(api_when_cudnn_wants_more_than_the_limit api *LibraryWorkspaces/cuda
                   GRAPHRUN_CUDA_OPTIONS=prefer-libraries GRAPHRUN_SIMULATOR=workspace=32000000
                   GRAPHRUN_CUDA_PATH=${GRAPHRUN_SIMULATOR_FOLDER}:${GRAPHRUN_SIMULATOR_FOLDER}/libraries)
graphrun_add_tests(command graphrun_serialization GTest::gmock)
target_compile_definitions(command_tests PRIVATE GRAPHRUN_BUILD_FOLDER="${PROJECT_BINARY_DIR}")
add_dependencies(command_tests graphrun example_model run_from_c run_from_cpp)

graphrun_add_tests(training ON_DEVICES graphrun_test_support graphrun_serialization GTest::gmock)
target_sources(training_tests PRIVATE command/fixture.cpp deeplearning4j/saved_network.cpp samediff/saved_graph.cpp)
target_compile_definitions(training_tests PRIVATE GRAPHRUN_BUILD_FOLDER="${PROJECT_BINARY_DIR}")
add_dependencies(training_tests graphrun example_model)
graphrun_simulate_tests(training *Training.*/cuda)

graphrun_add_tests(random_graphs ON_DEVICES graphrun_test_support)
graphrun_add_tests(plan graphrun_test_support)
graphrun_add_tests(robustness ON_DEVICES graphrun_test_support GTest::gmock)
graphrun_simulate_tests(robustness */cuda)
graphrun_simulate_libraries(robustness *Gelu*/cuda)
add_subdirectory(fuzz)
