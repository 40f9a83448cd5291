add_library(opgate_builtin STATIC builtin_operators.cpp)
opgate_sees_folder(opgate_builtin PUBLIC apps)
target_link_libraries(opgate_builtin PUBLIC opgate_core PRIVATE opgate_assets)

# A runner links nothing under test. Its workers load that.
add_executable(aclnn_runner aclnn_runner.cpp)
add_executable(opgate::aclnn_runner ALIAS aclnn_runner)
target_link_libraries(aclnn_runner PRIVATE opgate_builtin opgate_harness)
add_dependencies(aclnn_runner opgate_aclnn)

if(OPGATE_TORCH)
  opgate_add_module(opgate_python python_worker.cpp)
  target_link_libraries(opgate_python PRIVATE opgate_builtin opgate_python_path)

  add_executable(e2e_runner e2e_runner.cpp)
  add_executable(opgate::e2e_runner ALIAS e2e_runner)
  target_link_libraries(e2e_runner PRIVATE opgate_builtin opgate_harness)
  add_dependencies(e2e_runner opgate_torch opgate_eager_path opgate_allocator opgate_python)
endif()
