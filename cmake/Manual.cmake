# Installs the man page, shell completion, the manual, and the notices of the code that is linked in.
set(shell_dir ${PROJECT_SOURCE_DIR}/cli/shell)
set(page ${PROJECT_BINARY_DIR}/share/man/man1/ptxprobe.1)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share/man/man1)
add_custom_command(OUTPUT ${page}
  COMMAND ${shell_dir}/make_man_page.sh $<TARGET_FILE:ptxprobe> ${shell_dir}/ptxprobe.1.in ${page}
  DEPENDS ptxprobe ${shell_dir}/make_man_page.sh ${shell_dir}/ptxprobe.1.in VERBATIM)
add_custom_target(man_page ALL DEPENDS ${page})
install(FILES ${page} DESTINATION share/man/man1)
install(FILES ${shell_dir}/completion.bash DESTINATION share/bash-completion/completions
        RENAME ptxprobe)

install(FILES README.md CHANGELOG.md DESTINATION share/doc/ptxprobe)
install(DIRECTORY docs DESTINATION share/doc/ptxprobe)

if(PTXPROBE_TOOLCHAIN)
  install(DIRECTORY ${PTXPROBE_TOOLCHAIN}/notices/ DESTINATION share/doc/ptxprobe/third-party)
  return()
endif()
foreach(package llvm-19-dev libcli11-dev libfmt-dev liblz4-dev libpcre2-dev
                libsqlite3-dev libxxhash-dev libyaml-cpp-dev libzstd-dev nlohmann-json3-dev
                zlib1g-dev)
  file(REAL_PATH /usr/share/doc/${package}/copyright notice)
  string(REGEX REPLACE "-dev$" ".txt" name ${package})
  install(FILES ${notice} DESTINATION share/doc/ptxprobe/third-party RENAME ${name} OPTIONAL)
endforeach()
