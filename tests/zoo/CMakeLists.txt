# The fault zoo: a foreign library, built in the several ways in which such a library comes.
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests/zoo")

add_library(zoo_kernel OBJECT kernel.cpp)
target_link_libraries(zoo_kernel PUBLIC opgate_acl_headers)
# Some faults are overruns, which the gate must be the one to see.
target_compile_options(zoo_kernel PRIVATE -O3 -ffp-contract=off -fno-sanitize=all)

function(add_zoo_library name)
  cmake_parse_arguments(PARSE_ARGV 1 zoo "" "" "SOURCES;LIBRARIES;DEFINITIONS")
  add_library(${name} SHARED ${zoo_SOURCES})
  target_link_libraries(${name} PRIVATE opgate_acl_headers ${zoo_LIBRARIES})
  target_compile_definitions(${name} PRIVATE ${zoo_DEFINITIONS})
  # So that only the runner can bring the files together.
  set_target_properties(${name} PROPERTIES SKIP_BUILD_RPATH ON)
endfunction()

add_zoo_library(zoo SOURCES operator.cpp runtime.cpp descriptors.cpp LIBRARIES zoo_kernel)

# Three files with only the required functions, and with opaque pointers. The operator links one
# of the other two, and counts on the loader for the second.
add_zoo_library(zoo_runtime SOURCES runtime.cpp DEFINITIONS ZOO_MINIMAL ZOO_OPAQUE)
add_zoo_library(zoo_descriptors SOURCES descriptors.cpp)
add_zoo_library(zoo_operator SOURCES operator.cpp LIBRARIES zoo_kernel zoo_runtime DEFINITIONS ZOO_MINIMAL)

add_zoo_library(zoo_on_ours SOURCES operator.cpp on_our_runtime.cpp LIBRARIES zoo_kernel opgate::aclnn
  DEFINITIONS ZOO_MINIMAL)
add_zoo_library(zoo_family SOURCES family.cpp on_our_runtime.cpp LIBRARIES opgate::aclnn)
target_compile_options(zoo_family PRIVATE -ffp-contract=off)
add_zoo_library(zoo_misspelt SOURCES operator.cpp on_our_runtime.cpp LIBRARIES zoo_kernel opgate::aclnn
  DEFINITIONS ZOO_MINIMAL aclnnRecurrentGatedDeltaRule=aclnnRecurrentDeltaGated
              aclnnRecurrentGatedDeltaRuleGetWorkspaceSize=aclnnRecurrentDeltaGatedGetWorkspaceSize)

file(CONFIGURE OUTPUT hidden.cpp CONTENT "extern \"C\" void aclnnRecurrentGatedDeltaRule() {}\n")
add_zoo_library(zoo_hidden SOURCES "${CMAKE_CURRENT_BINARY_DIR}/hidden.cpp")

if(OPGATE_TORCH)
  add_library(zoo_torch MODULE torch_operator.cpp)
  target_link_libraries(zoo_torch PRIVATE opgate_acl_call)
  target_compile_options(zoo_torch PRIVATE -O0)
endif()

add_executable(zoo_margins margins.cpp)
target_link_libraries(zoo_margins PRIVATE opgate_builtin opgate_formats opgate_paths)
