# The wheel's last step, and the .deb and the relocatable tarball that `cpack` makes. None holds the
# tests.

# `pip install --target` drops a wheel's lib/.
install(CODE [[
  file(MAKE_DIRECTORY "${CMAKE_INSTALL_PREFIX}/libexec")
  file(RENAME "${CMAKE_INSTALL_PREFIX}/lib/ptxprobe" "${CMAKE_INSTALL_PREFIX}/libexec/ptxprobe")
]] COMPONENT wheel EXCLUDE_FROM_ALL)

set(CPACK_GENERATOR DEB TGZ)
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR}/packages)
set(CPACK_PACKAGE_FILE_NAME ptxprobe-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PACKAGE_CONTACT "The ptxprobe developers")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "programmable probes for CUDA kernels")
set(CPACK_PACKAGE_DESCRIPTION "Adds probes to the kernels of an unmodified program, and reports what
they saw by source line. It needs the NVIDIA driver, however that was installed.")
set(CPACK_INSTALL_CMAKE_PROJECTS ${PROJECT_BINARY_DIR} ptxprobe product /
                                 ${PROJECT_BINARY_DIR} ptxprobe libraries /)
set(CPACK_STRIP_FILES ON)
set(CPACK_VERBATIM_VARIABLES ON)

set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
if(PTXPROBE_TOOLCHAIN)
  set(CPACK_DEBIAN_PACKAGE_DEPENDS "libc6 (>= 2.28), zlib1g")
else()
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
endif()
include(CPack)
