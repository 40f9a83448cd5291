# These run in Python, which cannot load a sanitized module.
if(OPGATE_SANITIZE OR NOT OPGATE_TORCH)
  return()
endif()
add_test(NAME test_watch WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
  COMMAND Python3::Interpreter -m pytest -q -p no:cacheprovider . --ignore test_distilgpt2.py)
set_tests_properties(test_watch PROPERTIES TIMEOUT 900 COST 40 ENVIRONMENT "OPGATE_BUILD_DIR=${PROJECT_BINARY_DIR}")
opgate_add_pytest(test_distilgpt2.py LABELS slow TIMEOUT 3600)
