# These run in Python, which cannot load a sanitized module.
if(OPGATE_SANITIZE OR NOT OPGATE_TORCH)
  return()
endif()
add_test(NAME test_problems WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
  COMMAND Python3::Interpreter -m pytest -q -p no:cacheprovider .)
set_tests_properties(test_problems PROPERTIES TIMEOUT 900 COST 40 ENVIRONMENT "OPGATE_BUILD_DIR=${PROJECT_BINARY_DIR}")
