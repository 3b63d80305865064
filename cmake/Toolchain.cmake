# Language, warning and linker settings shared by every target.
include(CheckLinkerFlag)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 16)

# The hot loops are generated at run time, so -O3 would only lengthen the build.
string(REPLACE "-O3" "-O2" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")

# Ranks and extents are int64_t and index std::vector throughout, hence no sign warnings. Designated
# initializers leave fields out on purpose. The interpreter must round after every operation. A switch that
# misses a new primitive or dtype is always an error.
add_compile_options(-Wall -Wextra -Werror=switch -Wno-sign-compare -Wno-missing-field-initializers
                    -ffp-contract=off -ffunction-sections -fdata-sections)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # GCC 12 and 13 raise these inside std::string, std::vector and std::variant (GCC bugs 105329, 80635).
  add_compile_options(-Wno-restrict -Wno-maybe-uninitialized -Wno-array-bounds -Wno-stringop-overflow
                      -Wno-stringop-overread -Wno-free-nonheap-object)
  # In a batch, GCC takes each source for a header, and so its anonymous namespace for a mistake.
  add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-Wno-subobject-linkage>)
else()
  # Clang raises this inside libstdc++ 12's std::stable_sort.
  add_compile_options(-Wno-deprecated-declarations)
endif()
if(GRAPHRUN_WERROR)
  add_compile_options(-Werror)
endif()

add_link_options(LINKER:--gc-sections)
check_linker_flag(CXX -fuse-ld=lld GRAPHRUN_HAS_LLD)
if(GRAPHRUN_HAS_LLD)
  add_link_options(-fuse-ld=lld)
endif()

find_program(GRAPHRUN_CCACHE ccache)
if(GRAPHRUN_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  # Relative paths let checkouts in different folders share cache entries.
  set(CMAKE_CXX_COMPILER_LAUNCHER
      env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} CCACHE_NOHASHDIR=1 ${GRAPHRUN_CCACHE})
endif()

find_package(Threads REQUIRED)
