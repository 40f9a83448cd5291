# A project that gates its own kernel with opgate.
#
#   cmake -S . -B build -DCMAKE_PREFIX_PATH=<where opgate is installed>
#   cmake -S . -B build -DOPGATE_GIT_URL=<opgate's repository>            (or build it from source)
#   cmake --build build && ctest --test-dir build --output-on-failure
cmake_minimum_required(VERSION 3.25)
project(my_kernels LANGUAGES CXX)

set(OPGATE_GIT_URL "" CACHE STRING "Build opgate from this repository, and look for no installed one")
set(OPGATE_GIT_TAG main CACHE STRING "Its branch, tag or commit")
if(OPGATE_GIT_URL)
  include(FetchContent)
  FetchContent_Declare(opgate GIT_REPOSITORY "${OPGATE_GIT_URL}" GIT_TAG "${OPGATE_GIT_TAG}")
  FetchContent_MakeAvailable(opgate)
else()
  find_package(opgate 0.1 REQUIRED)
endif()

# The library brings one operator, and takes streams, memory and descriptors from opgate's runtime.
add_library(my_kernels SHARED delta_rule.cpp)
target_compile_features(my_kernels PRIVATE cxx_std_20)
target_link_libraries(my_kernels PRIVATE opgate::aclnn)

enable_testing()
opgate_add_gate(NAME delta_rule
  CASES "${OPGATE_ASSETS_DIR}/recurrent_gated_delta_rule/smoke_aclnn.csv"
  LIBRARY my_kernels
  PROBE standard
  ARGS --run 1 --warmup false)
