# These run in Python, which cannot load a sanitized module.
if(OPGATE_SANITIZE OR NOT OPGATE_TORCH)
  return()
endif()
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests")
add_library(extension MODULE extension.cpp)
target_link_libraries(extension PRIVATE opgate_libtorch)
target_compile_options(extension PRIVATE -O0 -fopenmp)
target_link_options(extension PRIVATE -fopenmp)

# One process for those that need no compiler, since importing PyTorch takes longer than most of them.
add_test(NAME test_verify WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
  COMMAND Python3::Interpreter -m pytest -q -p no:cacheprovider . --ignore test_compiled.py --ignore test_processes.py
          --ignore test_at_length.py)
set_tests_properties(test_verify PROPERTIES TIMEOUT 900 COST 40 ENVIRONMENT "OPGATE_BUILD_DIR=${PROJECT_BINARY_DIR}")
opgate_add_pytest(test_compiled.py COST 40)
opgate_add_pytest(test_processes.py COST 60)
opgate_add_pytest(test_at_length.py LABELS slow RUN_SERIAL ON TIMEOUT 10800)
