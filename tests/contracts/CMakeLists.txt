# These run in Python, which cannot load a sanitized module.
if(OPGATE_SANITIZE OR NOT OPGATE_TORCH)
  return()
endif()
add_library(given_results MODULE given_results.cpp)
set_target_properties(given_results PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests")
target_link_libraries(given_results PRIVATE opgate::aclnn)

# With OPGATE_FULL_TESTS=1, every right kernel gets its probes, in each of its dtypes.
add_test(NAME test_contracts WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
  COMMAND Python3::Interpreter -m pytest -q -p no:cacheprovider .)
set_tests_properties(test_contracts PROPERTIES TIMEOUT 3600 COST 100 ENVIRONMENT "OPGATE_BUILD_DIR=${PROJECT_BINARY_DIR}")
