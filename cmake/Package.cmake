# `cpack` in the build folder packs what Install.cmake lays down, with the licences of all that is linked in.
# Boost is linked in too, but its licence asks for no notice with machine code.
set(linked_packages libcli11-dev libflatbuffers-dev libfmt-dev libprotozero-dev libstdc++-12-dev libxxhash-dev
                    libzstd-dev llvm-19-dev nlohmann-json3-dev zlib1g-dev)

foreach(package IN LISTS linked_packages)
  if(NOT EXISTS /usr/share/doc/${package}/copyright)
    message(STATUS "No tarball can be made here: it needs the licence from Debian's package ${package}")
    return()
  endif()
endforeach()

foreach(package IN LISTS linked_packages)
  file(REAL_PATH /usr/share/doc/${package}/copyright licence)
  string(REGEX REPLACE "-dev$" "" name ${package})
  install(FILES ${licence} DESTINATION ${CMAKE_INSTALL_DOCDIR}/licenses RENAME ${name}.txt)
endforeach()
# Those files refer to these for the full text.
install(FILES /usr/share/common-licenses/Apache-2.0 /usr/share/common-licenses/GPL-3
        DESTINATION ${CMAKE_INSTALL_DOCDIR}/licenses)

set(CPACK_GENERATOR TXZ)
set(CPACK_PACKAGE_FILE_NAME graphrun-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_STRIP_FILES ON)
set(CPACK_THREADS 0)
include(CPack)
