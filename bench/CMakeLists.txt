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

# The rivals are optional, and nothing else links them.
add_executable(rivals_bench EXCLUDE_FROM_ALL rivals/main.cpp rivals/opgate.cpp)
target_link_libraries(rivals_bench PRIVATE opgate_aclnn opgate_core)
find_package(dnnl 3.9 CONFIG QUIET)
if(dnnl_FOUND)
  target_sources(rivals_bench PRIVATE rivals/onednn.cpp)
  target_compile_definitions(rivals_bench PRIVATE OPGATE_HAS_ONEDNN)
  target_link_libraries(rivals_bench PRIVATE DNNL::dnnl)
endif()
# conda-forge's ggml has no AVX, so only a folder that the user names is searched.
if(DEFINED ENV{OPGATE_GGML})
  find_path(ggml_headers ggml-cpu.h PATHS "$ENV{OPGATE_GGML}/include" NO_DEFAULT_PATH NO_CACHE REQUIRED)
  target_sources(rivals_bench PRIVATE rivals/ggml.cpp)
  target_compile_definitions(rivals_bench PRIVATE OPGATE_HAS_GGML)
  target_include_directories(rivals_bench SYSTEM PRIVATE "${ggml_headers}")
  foreach(part IN ITEMS cpu base)
    find_library(ggml_${part} ggml-${part} PATHS "$ENV{OPGATE_GGML}" PATH_SUFFIXES lib lib64
      NO_DEFAULT_PATH NO_CACHE REQUIRED)
    target_link_libraries(rivals_bench PRIVATE "${ggml_${part}}")
  endforeach()
endif()
