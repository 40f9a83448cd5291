# These run in Python, which cannot load a sanitized module.
if(OPGATE_SANITIZE OR NOT OPGATE_TORCH)
  return()
endif()
foreach(name IN ITEMS doors jumps levels probed references)
  opgate_add_pytest(test_${name}.py COST 20)
endforeach()
opgate_add_pytest(test_user_kernels.py COST 80)
opgate_add_pytest(test_user_kernels_at_length.py LABELS slow RUN_SERIAL ON TIMEOUT 7200)
