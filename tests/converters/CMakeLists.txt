# The converter on an operator that has nothing but a spec.
add_executable(foreach_params_to_cases foreach_params_to_cases.cpp)
target_include_directories(foreach_params_to_cases PRIVATE "${PROJECT_SOURCE_DIR}/tests")
target_link_libraries(foreach_params_to_cases PRIVATE opgate_converters opgate_golden_loader)
target_compile_options(foreach_params_to_cases PRIVATE -O0)

foreach(name IN ITEMS bundled_cases param_lists param_modules)
  opgate_add_pytest(test_${name}.py)
endforeach()
