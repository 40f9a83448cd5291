# Finds nvcc, and sets OPGATE_HAS_CUDA and OPGATE_KERNEL_FLAGS.
set(OPGATE_HAS_CUDA OFF)
if(OPGATE_CUDA STREQUAL "AUTO" AND (CMAKE_CROSSCOMPILING OR OPGATE_SANITIZE) OR NOT OPGATE_CUDA)
  return()
endif()

# The same C++ library must serve both halves.
if(NOT CMAKE_CUDA_HOST_COMPILER)
  set(CMAKE_CUDA_HOST_COMPILER "${CMAKE_CXX_COMPILER}")
endif()
find_program(CMAKE_CUDA_COMPILER NAMES $ENV{CUDACXX} nvcc PATHS ENV CUDA_PATH /usr/local/cuda PATH_SUFFIXES bin)
set(version 0)
# Each nvcc refuses the host compilers that are newer than it knows.
if(CMAKE_CUDA_COMPILER)
  execute_process(COMMAND "${CMAKE_CUDA_COMPILER}" -ccbin "${CMAKE_CUDA_HOST_COMPILER}" -E -x cu /dev/null
    OUTPUT_QUIET ERROR_QUIET RESULT_VARIABLE refused)
  if(NOT refused)
    execute_process(COMMAND "${CMAKE_CUDA_COMPILER}" --version OUTPUT_VARIABLE version)
    string(REGEX REPLACE ".*release ([0-9.]+).*" "\\1" version "${version}")
  endif()
endif()
if(version VERSION_LESS 12)
  set(problem "no nvcc from 12.0 on was found that works with ${CMAKE_CUDA_HOST_COMPILER}")
  if(NOT OPGATE_CUDA STREQUAL "AUTO")
    message(FATAL_ERROR "OPGATE_CUDA is ${OPGATE_CUDA}, but ${problem}")
  endif()
  message(STATUS "Building without the CUDA back end: ${problem}")
  return()
endif()

# Code for sm_80 also runs on sm_86 and sm_89. The last entry adds PTX, for later GPUs.
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  set(architectures 80-real 90-real 100)
  if(version VERSION_LESS 12.8)
    set(architectures 80-real 90)
  endif()
  set(CMAKE_CUDA_ARCHITECTURES "${architectures}" CACHE STRING "The GPUs to build for")
endif()
set(CMAKE_CUDA_RUNTIME_LIBRARY None)
set(CMAKE_CUDA_STANDARD 17)
set(CMAKE_CUDA_EXTENSIONS OFF)
enable_language(CUDA)
# Debian's CMake 3.25.1 knows no C++20 for nvcc, so that goes under the name of C++17.
set(CMAKE_CUDA17_STANDARD_COMPILE_OPTION -std=c++20)
if(CMAKE_VERSION VERSION_GREATER 3.25.1)
  set(CMAKE_CUDA_STANDARD 20)
endif()
# A runner takes the checksum of the whole library each time it starts.
add_compile_options($<$<COMPILE_LANGUAGE:CUDA>:-Xfatbin=-compress-all>)
find_package(CUDAToolkit REQUIRED)
set(OPGATE_HAS_CUDA ON)

# Only a written fmaf may fuse, as on the CPU. ptxas warns of a spill or an array in local memory,
# which stops the build wherever warnings are errors.
set(OPGATE_KERNEL_FLAGS --expt-relaxed-constexpr --fmad=false -UNDEBUG --threads=0
  -Xptxas=--warn-on-spills,--warn-on-local-memory-usage)
if(CMAKE_COMPILE_WARNING_AS_ERROR)
  list(APPEND OPGATE_KERNEL_FLAGS -Xptxas=--warning-as-error)
endif()
