# Torch's package would set this later, and the next configuration would then rebuild everything.
set(THREADS_PREFER_PTHREAD_FLAG ON)
find_package(Threads REQUIRED)
find_package(Boost 1.74 CONFIG REQUIRED COMPONENTS program_options)
# Only cuda-sim needs it, and TSan cannot follow its fibers.
if(NOT OPGATE_SANITIZE MATCHES thread AND NOT OPGATE_QUICK)
  find_package(Boost CONFIG QUIET COMPONENTS context)
endif()
find_package(Eigen3 CONFIG REQUIRED)
find_package(fmt CONFIG REQUIRED)
find_package(nlohmann_json 3.11 CONFIG REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)
find_package(pugixml CONFIG REQUIRED)

# A prefix such as conda's has GNU libiconv, whose header then hides the C library's.
find_library(OPGATE_ICONV_LIBRARY iconv)
add_library(opgate_iconv INTERFACE)
if(OPGATE_ICONV_LIBRARY)
  target_link_libraries(opgate_iconv INTERFACE "${OPGATE_ICONV_LIBRARY}")
endif()

find_package(hwy CONFIG REQUIRED)
if(hwy_VERSION VERSION_LESS 1.0.3)
  message(FATAL_ERROR "Highway is ${hwy_VERSION}; opgate needs 1.0.3 or later")
endif()
get_target_property(highway_file hwy::hwy LOCATION)
cmake_path(GET highway_file PARENT_PATH OPGATE_HIGHWAY_DIRECTORY)
add_library(opgate_highway INTERFACE)
target_link_libraries(opgate_highway INTERFACE hwy::hwy)
opgate_sees_folder(opgate_highway INTERFACE compat)
# The disabled targets would repeat a neighbour's code and lengthen the build. Scalable vectors cannot
# be held in arrays, which our kernels do.
if(hwy_VERSION VERSION_LESS 1.3)
  set(disabled "~(HWY_AVX3|HWY_AVX2|HWY_SSE4|HWY_NEON|HWY_EMU128)")
  # With g++ 12 the fallback would be one lane, and our kernels need four.
  target_compile_definitions(opgate_highway INTERFACE OPGATE_OLD_HIGHWAY HWY_BROKEN_EMU128=0)
  # Its NEON vectors ask for this, and the standard library's templates must match them. No
  # instruction of the extension is used.
  if(CMAKE_SYSTEM_PROCESSOR STREQUAL "aarch64")
    target_compile_options(opgate_highway INTERFACE -march=armv8-a+crypto)
  endif()
else()
  set(disabled "HWY_SSSE3|HWY_AVX3_DL|HWY_AVX3_ZEN4|HWY_AVX3_SPR|HWY_AVX10_2|HWY_ALL_SVE|HWY_RVV")
endif()
if(OPGATE_SANITIZE)
  # A sanitized kernel takes a minute to compile for each target, and two vector sizes are enough.
  string(APPEND disabled "|HWY_SSE4|HWY_AVX3")
endif()
target_compile_definitions(opgate_highway INTERFACE "HWY_DISABLED_TARGETS=(${disabled})")
# Only a written MulAdd may fuse, so that bits do not depend on how a loop was inlined.
target_compile_options(opgate_highway INTERFACE -ffp-contract=off)

# For a C library that has no usable CMake package. It becomes the target opgate_<name>.
function(opgate_find_c_library name)
  string(TOUPPER "OPGATE_${name}" variable)
  find_path(${variable}_INCLUDE_DIR ${name}.h REQUIRED)
  find_library(${variable}_LIBRARY ${name} REQUIRED)
  add_library(opgate_${name} UNKNOWN IMPORTED)
  set_target_properties(opgate_${name} PROPERTIES
    IMPORTED_LOCATION "${${variable}_LIBRARY}"
    INTERFACE_INCLUDE_DIRECTORIES "${${variable}_INCLUDE_DIR}")
endfunction()
opgate_find_c_library(ffi)
opgate_find_c_library(zip)

find_package(Python3 3.10 COMPONENTS Interpreter)
if(OPGATE_TORCH)
  # Torch's own files warn of optional parts that its package leaves out.
  set(CMAKE_MESSAGE_LOG_LEVEL ERROR)
  find_package(Torch CONFIG REQUIRED)
  unset(CMAKE_MESSAGE_LOG_LEVEL)
  add_library(opgate_libtorch INTERFACE)
  target_link_libraries(opgate_libtorch INTERFACE torch)
endif()

if(OPGATE_TESTS)
  find_package(GTest CONFIG REQUIRED)
  
endif()
