# libopgate_cuda_sim.so: the whole C API, with the CUDA back end and kernels compiled for the host.
# A source file has one language in a folder, so this one has its own list of them.
add_library(opgate_simulator OBJECT grid.cpp runtime.cpp ${cuda_backend})
target_include_directories(opgate_simulator PUBLIC include)
target_compile_definitions(opgate_simulator PRIVATE OPGATE_CUDA_SIMULATED=true)
# Kernels read memory as vectors whatever its type, and keep their assertions.
target_compile_options(opgate_simulator PUBLIC -fno-strict-aliasing -Wno-unknown-pragmas -UNDEBUG)
if(OPGATE_SANITIZE AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # That check needs a second stack for each fiber, which makes every switch slow.
  target_compile_options(opgate_simulator PUBLIC --param=asan-use-after-return=0)
endif()
target_link_libraries(opgate_simulator PUBLIC opgate_aclnn_common)
opgate_link_boost(opgate_simulator context)

set_source_files_properties(${cuda_kernels} PROPERTIES LANGUAGE CXX)
add_library(opgate_simulated_kernels OBJECT ${cuda_kernels})
target_link_libraries(opgate_simulated_kernels PRIVATE opgate_simulator)

opgate_add_aclnn_library(opgate_cuda_sim opgate_simulator opgate_simulated_kernels)
add_library(opgate::cuda_sim ALIAS opgate_cuda_sim)
