add_library(opgate_builtin STATIC builtin_operators.cpp)
opgate_sees_folder(opgate_builtin PUBLIC apps)
target_link_libraries(opgate_builtin PUBLIC opgate_core PRIVATE opgate_assets)

opgate_add_module(opgate_python python_worker.cpp)
target_link_libraries(opgate_python PRIVATE opgate_builtin opgate_python_path)

# A runner links nothing under test. Its workers load that.
foreach(runner IN ITEMS aclnn_runner e2e_runner)
  add_executable(${runner} ${runner}.cpp)
  add_executable(opgate::${runner} ALIAS ${runner})
  target_link_libraries(${runner} PRIVATE opgate_builtin opgate_harness)
  add_dependencies(${runner} opgate_python)
endforeach()
add_dependencies(aclnn_runner opgate_aclnn)
if(OPGATE_TORCH)
  add_dependencies(e2e_runner opgate_torch opgate_eager_path opgate_allocator)
endif()
