# `cpack` in the build folder packs what Install.cmake lays down, with the licences of all that is linked in.
include(cmake/Licences.cmake)
graphrun_install_licences(missing_package ${CMAKE_INSTALL_DOCDIR}/licenses)
if(missing_package)
  message(STATUS "No tarball can be made here: it needs the licence from Debian's package ${missing_package}")
  return()
endif()

set(CPACK_GENERATOR TXZ)
set(CPACK_PACKAGE_FILE_NAME graphrun-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_STRIP_FILES ON)
set(CPACK_THREADS 0)
include(CPack)
