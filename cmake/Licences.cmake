# Installs the licences of all that libgraphrun.so has linked in, from Debian's packages. Further arguments go to
# install(). If a package is not there, nothing is installed, and the variable `missing` names it.
function(graphrun_install_licences missing folder)
  # Boost is linked in too, but its licence asks for no notice with machine code.
  set(linked_packages libcli11-dev libflatbuffers-dev libfmt-dev libprotozero-dev libstdc++6 libxxhash-dev
                      libzstd-dev llvm-19-dev nlohmann-json3-dev zlib1g-dev)
  foreach(package IN LISTS linked_packages)
    if(NOT EXISTS /usr/share/doc/${package}/copyright)
      set(${missing} ${package} PARENT_SCOPE)
      return()
    endif()
  endforeach()

  foreach(package IN LISTS linked_packages)
    file(REAL_PATH /usr/share/doc/${package}/copyright licence)
    string(REGEX REPLACE "-dev$" "" name ${package})
    install(FILES ${licence} DESTINATION ${folder} RENAME ${name}.txt ${ARGN})
  endforeach()
  # Those files refer to these for the full text.
  install(FILES /usr/share/common-licenses/Apache-2.0 /usr/share/common-licenses/GPL-3 DESTINATION ${folder} ${ARGN})
endfunction()
