add_library(opgate_acl_call STATIC ops/acl_call.cpp)
opgate_sees_folder(opgate_acl_call PUBLIC e2e/ops)
target_link_libraries(opgate_acl_call PUBLIC opgate_aclnn opgate_libtorch)

file(GLOB sources CONFIGURE_DEPENDS ops/*.cpp)
list(FILTER sources EXCLUDE REGEX "acl_call.cpp$")
add_library(opgate_torch SHARED ${sources})
add_library(opgate::torch ALIAS opgate_torch)
opgate_compile_by_folder(opgate_torch)
opgate_mark_as_ours(opgate_torch)
target_link_libraries(opgate_torch PRIVATE opgate_acl_call)
target_link_options(opgate_torch
  PRIVATE LINKER:--no-undefined
  # A program calls the operators by name and uses no symbol of ours, so keep the library linked.
  INTERFACE LINKER:--no-as-needed)

opgate_add_module(opgate_eager_path path/eager_path.cpp)
target_link_libraries(opgate_eager_path PRIVATE opgate_paths opgate_libtorch)

opgate_add_module(opgate_allocator path/allocator.cpp)
opgate_sees_folder(opgate_allocator PRIVATE paths/host)
target_link_libraries(opgate_allocator PRIVATE c10)
