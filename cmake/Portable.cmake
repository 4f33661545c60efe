# With PTXPROBE_PORTABLE, builds with the toolchain of scripts/toolchain.sh, so that the programs run
# wherever glibc is 2.28 or later. It has to come before project().
option(PTXPROBE_PORTABLE "Build for glibc 2.28, if conda-forge's toolchain can be installed" OFF)
if(NOT PTXPROBE_PORTABLE)
  return()
endif()

execute_process(COMMAND ${CMAKE_CURRENT_LIST_DIR}/../scripts/toolchain.sh RESULT_VARIABLE status
                OUTPUT_VARIABLE PTXPROBE_TOOLCHAIN OUTPUT_STRIP_TRAILING_WHITESPACE)
if(status EQUAL 3)
  message(WARNING "There is no micromamba, mamba or conda, so the build needs the packages of "
                  "scripts/setup.sh, and its programs need this machine's C library.")
  return()
elseif(NOT status EQUAL 0)
  message(FATAL_ERROR "scripts/toolchain.sh failed.")
endif()

set(CMAKE_C_COMPILER ${PTXPROBE_TOOLCHAIN}/bin/x86_64-conda-linux-gnu-gcc)
set(CMAKE_CXX_COMPILER ${PTXPROBE_TOOLCHAIN}/bin/x86_64-conda-linux-gnu-g++)
set(LLVM_CONFIG ${PTXPROBE_TOOLCHAIN}/bin/llvm-config)
list(PREPEND CMAKE_PREFIX_PATH ${PTXPROBE_TOOLCHAIN})
set(CMAKE_CXX_STANDARD_INCLUDE_DIRECTORIES ${PTXPROBE_TOOLCHAIN}/include)
set(PTXPROBE_NVCC_OPTIONS -ccbin ${CMAKE_CXX_COMPILER})
