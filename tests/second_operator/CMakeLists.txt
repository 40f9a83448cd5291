# All that a new operator needs: a library, a golden, a spec, and a main() that lists it.
add_library(foreach_aclnn MODULE library.cpp)
target_link_libraries(foreach_aclnn PRIVATE opgate::aclnn)
opgate_add_golden_modules(foreach_golden golden.cpp)

add_executable(foreach_aclnn_runner aclnn_runner.cpp)
target_link_libraries(foreach_aclnn_runner PRIVATE opgate_runner opgate_golden_loader)

if(OPGATE_TORCH AND OPGATE_PYTHON_TAGS)
  add_executable(foreach_e2e_runner e2e_runner.cpp)
  target_link_libraries(foreach_e2e_runner PRIVATE opgate_runner opgate_golden_loader)
  opgate_add_python_module(foreach_engine NAME foreach_engine SOURCES python_program.cpp LIBRARIES opgate_golden_loader)
endif()
