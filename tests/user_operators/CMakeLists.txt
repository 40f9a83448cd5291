set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests")

add_library(every_kind MODULE every_kind.cpp)
target_link_libraries(every_kind PRIVATE opgate::aclnn)
target_compile_options(every_kind PRIVATE -O0)
opgate_add_pytest(test_headers.py)

foreach(name IN ITEMS unruly unruly_by_other_names)
  add_library(${name} MODULE unruly.cpp)
  target_link_libraries(${name} PRIVATE opgate::aclnn)
endforeach()
target_compile_definitions(unruly_by_other_names PRIVATE
  aclnnNegate=aclnnNegates aclnnNegateGetWorkspaceSize=aclnnNegatesGetWorkspaceSize)
opgate_add_pytest(test_unruly_kernels.py)

# The rest runs in Python, which cannot load a sanitized module.
if(OPGATE_SANITIZE OR NOT OPGATE_TORCH)
  return()
endif()
opgate_add_module(conversions conversions.cpp)
target_link_libraries(conversions PRIVATE opgate_core)
foreach(name IN ITEMS dtypes goldens plugins c_plugins providers pytest_api torch_callables
                      devices learnt_probes stored_goldens ttk_plugins unjudged)
  opgate_add_pytest(test_${name}.py COST 30)
endforeach()
foreach(name IN ITEMS margins stock_compiled transformers)
  opgate_add_pytest(test_${name}.py LABELS slow TIMEOUT 3600)
endforeach()
