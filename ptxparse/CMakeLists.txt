add_library(ptxparse STATIC
  ast.cpp
  builder.cpp
  cfg.cpp
  cubin.cpp
  diagnostic.cpp
  elf_file.cpp
  embedded_lines.cpp
  facts.cpp
  image.cpp
  lexer.cpp
  line_table.cpp
  liveness.cpp
  loops.cpp
  machine_code.cpp
  names.cpp
  opcodes.cpp
  parse_body.cpp
  parse_constant.cpp
  parse_directive.cpp
  parse_instruction.cpp
  parser.cpp
  plain_instruction.cpp
  printer.cpp
  size_hints.cpp
  source_map.cpp
  symbols.cpp)
target_link_libraries(ptxparse PRIVATE deps::fmt deps::lz4 deps::zstd)
