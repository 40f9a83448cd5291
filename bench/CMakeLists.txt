add_executable(kernel_bench kernel_bench.cpp)
target_link_libraries(kernel_bench PRIVATE opgate_aclnn opgate_core benchmark::benchmark)
# So that the baseline's plain loop is vectorised.
target_compile_options(kernel_bench PRIVATE -O3)
