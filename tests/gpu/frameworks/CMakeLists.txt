foreach(script cupy_program inductor_tuning_program jax_program jax_tuning_program report
               torch_eager_program torch_program triton_kernels triton_program triton_tuning_program)
  configure_file(${script}.py ${PROJECT_BINARY_DIR}/share/ptxprobe/tests/${script}.py COPYONLY)
  install(FILES ${script}.py DESTINATION share/ptxprobe/tests)
endforeach()
