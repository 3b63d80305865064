# Lets `target` and its dependents write #include "<folder>/..." for the current source folder.
#
# The project's root is never on the include path. Each folder is reached through its own link in the
# build tree, so including a layer that the target does not depend on fails to compile.
function(graphrun_expose_folder target scope)
  get_filename_component(folder ${CMAKE_CURRENT_SOURCE_DIR} NAME)
  set(root ${PROJECT_BINARY_DIR}/layers/${folder})
  file(MAKE_DIRECTORY ${root})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${root}/${folder} SYMBOLIC)
  target_include_directories(${target} ${scope} ${root})
endfunction()

# Makes the static library graphrun_<layer> from every source below the current folder.
function(graphrun_add_layer layer)
  cmake_parse_arguments(ARG "" "EXCLUDE" "DEPENDS" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  if(ARG_EXCLUDE)
    list(FILTER sources EXCLUDE REGEX "^${CMAKE_CURRENT_SOURCE_DIR}/(${ARG_EXCLUDE})")
  endif()
  add_library(graphrun_${layer} STATIC ${sources})
  graphrun_expose_folder(graphrun_${layer} PUBLIC)
  list(TRANSFORM ARG_DEPENDS PREPEND graphrun_)
  target_link_libraries(graphrun_${layer} PUBLIC ${ARG_DEPENDS})
endfunction()

# Finds lib<name>.a, so that what we ship depends on nothing but the system's base libraries.
function(graphrun_link_static target name)
  find_library(GRAPHRUN_STATIC_${name} lib${name}.a REQUIRED)
  target_link_libraries(${target} PRIVATE ${GRAPHRUN_STATIC_${name}})
endfunction()
