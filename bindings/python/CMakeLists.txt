# Built by pip, through pyproject.toml at the root.
cmake_minimum_required(VERSION 3.22)
project(graphrun_python LANGUAGES C CXX)

option(GRAPHRUN_SERVER "Give the package's command `graphrun serve`" ON)
include(../../cmake/Engine.cmake)
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(_native STABLE_ABI NB_SUPPRESS_WARNINGS NB_DOMAIN graphrun
                    src/arrays.cpp src/graph.cpp src/memory.cpp src/module.cpp src/running.cpp src/training.cpp)
target_compile_options(_native PRIVATE -Wall -Wextra -Wno-missing-field-initializers)
target_link_libraries(_native PRIVATE graphrun::graphrun)
graphrun_install_binding(_native graphrun python)
