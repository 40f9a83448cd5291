file(GLOB sources CONFIGURE_DEPENDS ops/*.cpp)
add_library(opgate_torch SHARED ${sources})
add_library(opgate::torch ALIAS opgate_torch)
opgate_sees_folder(opgate_torch PRIVATE e2e/ops)
target_link_libraries(opgate_torch PRIVATE opgate_aclnn opgate_libtorch)
target_link_options(opgate_torch
  PRIVATE LINKER:--no-undefined
  # A program calls the operators by name and uses no symbol of ours, so keep the library linked.
  INTERFACE LINKER:--no-as-needed)

opgate_add_module(opgate_eager_path path/eager_path.cpp)
target_link_libraries(opgate_eager_path PRIVATE opgate_harness opgate_libtorch)
