# Built by Maven, which installs it among the classes.
cmake_minimum_required(VERSION 3.22)
project(graphrun_java LANGUAGES C CXX)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)

include(../../cmake/Engine.cmake)

add_library(graphrun_jni MODULE src/main/cpp/native.cpp src/main/cpp/trainer.cpp)
target_include_directories(graphrun_jni SYSTEM PRIVATE $ENV{JAVA_HOME}/include $ENV{JAVA_HOME}/include/linux
                                                       ${PROJECT_BINARY_DIR}/include)
target_compile_options(graphrun_jni PRIVATE -Wall -Wextra -Werror=missing-declarations -Wno-missing-field-initializers)
target_link_libraries(graphrun_jni PRIVATE graphrun::graphrun)
target_link_options(graphrun_jni PRIVATE -static-libstdc++ -static-libgcc LINKER:--exclude-libs,ALL,--gc-sections)
graphrun_install_binding(graphrun_jni org/graphrun/linux-${CMAKE_SYSTEM_PROCESSOR} java)
install(FILES ../../LICENSE DESTINATION META-INF COMPONENT java)

add_executable(test_models src/test/cpp/test_models.cpp)
target_link_libraries(test_models PRIVATE graphrun::graphrun)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/models)
add_custom_command(TARGET test_models POST_BUILD COMMAND test_models WORKING_DIRECTORY ${PROJECT_BINARY_DIR}/models)
