# Lets the library and the command, though built on glibc 2.35 or 2.36, run on 2.27, which NVIDIA's current
# libraries need too. tools/check_package.sh names any symbol that has to be added here or in old_glibc.c.
include(CheckFunctionExists)
check_function_exists(_dl_find_object GRAPHRUN_GLIBC_IS_RECENT)
if(NOT GRAPHRUN_GLIBC_IS_RECENT OR NOT CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64"
   OR CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  return()
endif()

# glibc 2.34 moved these functions into libc under new versions, and kept the old ones working. Linking against an
# empty look-alike of their old library binds to those. Its file has another name, so it is never loaded.
function(graphrun_bind_to_old_library soname)
  set(versions GLIBC_2.2.5 GLIBC_2.3.3 GLIBC_2.3.4 GLIBC_2.12)
  cmake_parse_arguments(ARG "" "" "${versions}" ${ARGN})
  foreach(version IN LISTS versions)
    list(TRANSFORM ARG_${version} APPEND "(void) {}\n" OUTPUT_VARIABLE definitions)
    list(TRANSFORM definitions PREPEND "void ")
    string(APPEND source ${definitions})
    if(ARG_${version})
      string(APPEND script "${version} { ${ARG_${version}}; };\n")
    endif()
  endforeach()

  string(MAKE_C_IDENTIFIER old_${soname} target)
  set(stem ${PROJECT_BINARY_DIR}/old_glibc/${target})
  file(CONFIGURE OUTPUT ${stem}.c CONTENT "${source}")
  file(CONFIGURE OUTPUT ${stem}.map CONTENT "${script}")
  add_library(${target} SHARED ${stem}.c)
  set_target_properties(${target} PROPERTIES NO_SONAME ON LIBRARY_OUTPUT_DIRECTORY old_glibc
                                             LINK_DEPENDS ${stem}.map)
  target_compile_options(${target} PRIVATE -fno-builtin)
  target_link_options(${target} PRIVATE LINKER:-soname,${soname} LINKER:--version-script=${stem}.map)
  add_dependencies(graphrun_library ${target})
  target_link_libraries(graphrun_library PRIVATE $<BUILD_INTERFACE:$<TARGET_FILE:${target}>>)
endfunction()

graphrun_bind_to_old_library(libdl.so.2 GLIBC_2.2.5 dladdr dlclose dlerror dlopen dlsym GLIBC_2.3.3 dlinfo)
graphrun_bind_to_old_library(librt.so.1 GLIBC_2.2.5 shm_open shm_unlink)
graphrun_bind_to_old_library(libpthread.so.0
  GLIBC_2.2.5 __pthread_key_create pthread_attr_getstacksize pthread_attr_setstacksize pthread_create pthread_detach
              pthread_getspecific pthread_join pthread_key_create pthread_key_delete pthread_kill
              pthread_mutex_trylock pthread_once pthread_rwlock_destroy pthread_rwlock_init pthread_rwlock_rdlock
              pthread_rwlock_unlock pthread_rwlock_wrlock pthread_setspecific pthread_sigmask
  GLIBC_2.3.3 pthread_condattr_setclock
  GLIBC_2.3.4 pthread_getaffinity_np pthread_setaffinity_np
  GLIBC_2.12 pthread_getname_np pthread_setname_np)

add_library(graphrun_old_glibc OBJECT cmake/old_glibc.c)
foreach(target graphrun_library graphrun)
  target_sources(${target} PRIVATE $<TARGET_OBJECTS:graphrun_old_glibc>)
  foreach(function __libc_start_main exp exp2 hypot log log2 pow)
    target_link_options(${target} PRIVATE LINKER:--wrap=${function})
  endforeach()
endforeach()
