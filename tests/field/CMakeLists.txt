# These run in Python, which cannot load a sanitized module.
if(OPGATE_SANITIZE OR NOT OPGATE_TORCH)
  return()
endif()
opgate_add_pytest(test_field.py COST 50 TIMEOUT 1800)
