# How many bytes of global memory does each line read and write?
#
# Both columns count lanes: a full warp that loads floats adds 32 accesses and 128 bytes. A tensor
# copy adds no bytes, since only its descriptor knows them.
params:
  mem_bytes_percent: 75  # Report a line that moves more than this share of all bytes,
  mem_bytes_least: 64KiB  # and at least this many.
probes:
  - name: mem_bytes
    at: memory
    when: space == "global"
    by: {kernel: kernel, file: user_file, line: user_line, access: access}
    aggregate:
      bytes: sum(size)
      accesses: count()
    report:
      let:
        percent: 100.0 * bytes / total(bytes)
      # Without line information a row is a whole kernel, whose share says nothing.
      having: line > 0 && percent > mem_bytes_percent && bytes >= mem_bytes_least
      order_by: bytes
      top: 5
      message: >-
        {file:name}:{line} in {kernel}: this {access} moves {percent:.0f}% of all global bytes
        ({bytes:,}). If it comes back to the same data, keep that in shared memory or registers.
