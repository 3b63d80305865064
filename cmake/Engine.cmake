# Gives a language binding the target graphrun::graphrun. GRAPHRUN_LIBRARY, as a CMake or an environment variable,
# names a libgraphrun.so that is already built; without it, the engine is built from this checkout.
get_filename_component(checkout ${CMAKE_CURRENT_LIST_DIR} DIRECTORY)
if(NOT GRAPHRUN_LIBRARY)
  set(GRAPHRUN_LIBRARY "$ENV{GRAPHRUN_LIBRARY}")
endif()

if(GRAPHRUN_LIBRARY)
  if(NOT IS_ABSOLUTE ${GRAPHRUN_LIBRARY} OR NOT EXISTS ${GRAPHRUN_LIBRARY})
    message(FATAL_ERROR "GRAPHRUN_LIBRARY must be the absolute path of a libgraphrun.so: ${GRAPHRUN_LIBRARY}")
  endif()
  file(REAL_PATH ${GRAPHRUN_LIBRARY} library)
  add_library(graphrun::graphrun SHARED IMPORTED)
  set_target_properties(graphrun::graphrun PROPERTIES IMPORTED_LOCATION ${library}
                        INTERFACE_INCLUDE_DIRECTORIES ${checkout}/runtime/api/include)
else()
  add_subdirectory(${checkout} engine EXCLUDE_FROM_ALL)
  target_link_options(graphrun_library PRIVATE $<$<CONFIG:Release>:-s>)
endif()

include(${checkout}/cmake/Licences.cmake)

# Installs `binding` into `folder` with the engine beside it, where it finds it.
function(graphrun_install_binding binding folder component)
  set_target_properties(${binding} PROPERTIES INSTALL_RPATH "$ORIGIN")
  install(TARGETS ${binding} DESTINATION ${folder} COMPONENT ${component})
  install(PROGRAMS $<TARGET_FILE:graphrun::graphrun> DESTINATION ${folder} RENAME libgraphrun.so.0
          COMPONENT ${component})
  graphrun_install_licences(missing_package ${folder}/licenses COMPONENT ${component})
  if(missing_package)
    message(STATUS "For your own use only: passing it on needs the licence from Debian's package ${missing_package}")
  endif()
endfunction()
