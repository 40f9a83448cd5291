add_executable(gpu_bench gpu_bench.cpp)
target_link_libraries(gpu_bench PRIVATE opgate_aclnn opgate_core)

find_package(benchmark CONFIG QUIET)
if(benchmark_FOUND AND OPGATE_TORCH)
  add_executable(overhead_bench overhead_bench.cpp)
  target_link_libraries(overhead_bench PRIVATE opgate_acl_call benchmark::benchmark)
endif()

add_executable(graph_bench graph_bench.cpp)
target_link_libraries(graph_bench PRIVATE example_mixer_graph)
add_dependencies(graph_bench opgate_aclnn)
