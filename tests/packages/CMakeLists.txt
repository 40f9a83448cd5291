# A sanitized library cannot be loaded by a consumer that is not, and the other tests build anew.
if(OPGATE_SANITIZE OR NOT OPGATE_INSTALL)
  return()
endif()

function(add_package_test name)
  add_test(NAME ${name} WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}/tests"
    COMMAND Python3::Interpreter -m pytest -q -p no:cacheprovider packages/${name}.py)
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "OPGATE_BUILD_DIR=${PROJECT_BINARY_DIR}"
    SKIP_REGULAR_EXPRESSION "\n[0-9]+ skipped in " ${ARGN})
endfunction()

add_package_test(test_installed_tree TIMEOUT 900)
if(OPGATE_TORCH)
  add_package_test(test_wheel_smoke TIMEOUT 900)
endif()
foreach(name IN ITEMS fetch_content conda_package wheel debian_build aarch64_build)
  add_package_test(test_${name} LABELS slow RUN_SERIAL ON TIMEOUT 7200)
endforeach()
