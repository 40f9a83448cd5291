opgate_add_pytest(test_submit.py)

add_test(NAME test_slurm WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
  COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/with_slurm.sh"
          "${Python3_EXECUTABLE}" -m pytest -q -p no:cacheprovider test_slurm.py)
set_tests_properties(test_slurm PROPERTIES LABELS slow TIMEOUT 900 SKIP_RETURN_CODE 77
  ENVIRONMENT "OPGATE_BUILD_DIR=${PROJECT_BINARY_DIR}")
