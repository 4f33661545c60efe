# ptxprobe_embed(TARGET SYMBOL FILE): adds a source to TARGET that defines the C strings SYMBOL and
# SYMBOL_end around FILE's bytes. FILE may be generated.
function(ptxprobe_embed target symbol file)
  set(source ${CMAKE_CURRENT_BINARY_DIR}/${symbol}.cpp)
  file(CONFIGURE OUTPUT ${source} @ONLY CONTENT [[
__asm__(".section .rodata\n"
        ".balign 16\n"
        ".globl @symbol@, @symbol@_end\n"
        ".hidden @symbol@, @symbol@_end\n"
        "@symbol@: .incbin \"@file@\"\n"
        "@symbol@_end: .byte 0\n"
        ".previous\n");
]])
  set_source_files_properties(${source} PROPERTIES OBJECT_DEPENDS ${file})
  target_sources(${target} PRIVATE ${source})
endfunction()
