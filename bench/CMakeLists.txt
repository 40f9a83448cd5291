add_executable(gpu_bench gpu_bench.cpp)
target_link_libraries(gpu_bench PRIVATE opgate_aclnn opgate_core)

find_package(benchmark CONFIG QUIET)
if(benchmark_FOUND)
  add_executable(kernel_bench kernel_bench.cpp)
  target_link_libraries(kernel_bench PRIVATE opgate_aclnn opgate_core benchmark::benchmark)
  # So that the baseline's plain loop is vectorised.
  target_compile_options(kernel_bench PRIVATE -O3)
endif()
