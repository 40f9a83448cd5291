include(GoogleTest)

# A runner finds its libraries in ../lib, so test programs sit beside bin/.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests")

function(opgate_add_test_program name label filter)
  add_executable(${name})
  target_link_libraries(${name} PRIVATE ${ARGN})
  # A test's parameters may depend on the machine that runs it.
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES
    TEST_FILTER "${filter}" PROPERTIES TIMEOUT 300)
  configure_file("${PROJECT_SOURCE_DIR}/tests/label_targets.cmake.in" ${name}_labels.cmake @ONLY)
  set_property(DIRECTORY APPEND PROPERTY TEST_INCLUDE_FILES "${CMAKE_CURRENT_BINARY_DIR}/${name}_labels.cmake")
endfunction()

# With ON_TARGETS the program links our C library, and a twin, <name>_sim, links cuda-sim's.
function(opgate_add_gtest name)
  cmake_parse_arguments(PARSE_ARGV 1 test "ON_TARGETS" "LABEL" "SOURCES;LIBRARIES")
  set(code ${name}_code)
  add_library(${code} OBJECT ${test_SOURCES})
  target_link_libraries(${code} PUBLIC ${test_LIBRARIES} opgate_acl_headers GTest::gmock_main)
  target_include_directories(${code} PRIVATE "${PROJECT_SOURCE_DIR}/tests")
  target_compile_definitions(${code} PRIVATE "OPGATE_SOURCE_DIR=\"${PROJECT_SOURCE_DIR}\"")
  # The code under test is optimised. Optimising the tests too would only slow the build.
  target_compile_options(${code} PRIVATE -O0)
  opgate_compile_by_folder(${code})
  opgate_add_test_program(${name} ${test_LABEL} * ${code} ${test_LIBRARIES} $<$<BOOL:${test_ON_TARGETS}>:opgate::aclnn>)
  if(test_ON_TARGETS AND TARGET opgate_cuda_sim)
    opgate_add_test_program(${name}_sim ${test_LABEL} */cuda_sim ${code} opgate::cuda_sim)
  endif()
endfunction()

function(opgate_add_pytest file)
  cmake_path(GET file STEM name)
  add_test(NAME ${name} WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
    COMMAND Python3::Interpreter -m pytest -q -p no:cacheprovider ${file})
  set_tests_properties(${name} PROPERTIES TIMEOUT 900
    ENVIRONMENT "OPGATE_BUILD_DIR=${PROJECT_BINARY_DIR}" ${ARGN})
endfunction()

opgate_add_gtest(aclnn_api_test ON_TARGETS LABEL threads
  SOURCES aclnn_api/descriptor_test.cpp aclnn_api/executor_test.cpp aclnn_api/refusal_test.cpp
          aclnn_api/runtime_test.cpp aclnn_api/stream_test.cpp)

file(GLOB sources CONFIGURE_DEPENDS core/*.cpp golden/*.cpp engine/*.cpp formats/*.cpp)
opgate_add_gtest(engine_test LABEL unit SOURCES ${sources}
  LIBRARIES opgate_builtin opgate_ensemble opgate_formats opgate_highway opgate_paths)

file(GLOB sources CONFIGURE_DEPENDS ops/*/*.cpp)
opgate_add_gtest(operator_test ON_TARGETS LABEL unit SOURCES ${sources} fuzz/parsers.cpp fuzz/inputs_test.cpp
  LIBRARIES opgate_builtin opgate_graph nlohmann_json::nlohmann_json)

add_subdirectory(second_operator)
add_subdirectory(zoo)
add_subdirectory(cuda)
add_subdirectory(graph)
add_subdirectory(user_operators)
add_subdirectory(user_kernels)
add_subdirectory(verify)
add_subdirectory(watch)
add_subdirectory(contracts)
add_subdirectory(problems)
add_subdirectory(field)
add_subdirectory(docs)
add_subdirectory(converters)
add_subdirectory(cluster)
add_subdirectory(packages)
opgate_add_pytest(runners/test_aclnn_runner.py)
opgate_add_pytest(runners/test_case_files.py)
opgate_add_pytest(runners/test_second_operator.py)
opgate_add_pytest(runners/test_supports.py COST 20)
opgate_add_pytest(ops/family/test_family_on_c.py COST 60 TIMEOUT 1800)  # slow under ASan
foreach(name IN ITEMS bench checks coverage isolation libraries negative_cases probes replay reports saved_forms
                      shards shrink stale_files targets ttk_flags users_files)
  opgate_add_pytest(runners/test_${name}.py)
endforeach()

# A sanitizer brings a malloc and exports of its own.
if(NOT OPGATE_SANITIZE)
  opgate_add_gtest(allocation_test LABEL unit SOURCES aclnn_api/allocation_test.cpp
    LIBRARIES opgate::aclnn opgate::graph opgate::builtin)
  opgate_add_pytest(test_boundaries.py)
  opgate_add_pytest(runners/test_page.py LABELS slow SKIP_REGULAR_EXPRESSION "Chromium is not installed")
  add_test(NAME fuzz COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/fuzz/run.sh" 60)
  set_tests_properties(fuzz PROPERTIES LABELS slow TIMEOUT 1800 SKIP_RETURN_CODE 77)

  add_test(NAME system_compiler COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/aclnn_api/system_compiler.sh"
    "${PROJECT_SOURCE_DIR}" "${CMAKE_LIBRARY_OUTPUT_DIRECTORY}")
  set_tests_properties(system_compiler PROPERTIES SKIP_RETURN_CODE 77)
endif()

if(OPGATE_TORCH)
  file(GLOB files CONFIGURE_DEPENDS ops/*/test_*torch*.py)
  foreach(file IN LISTS files)
    opgate_add_pytest(${file})
  endforeach()
  opgate_add_pytest(runners/test_e2e_runner.py COST 100)
  opgate_add_pytest(runners/test_e2e_files.py)
  opgate_add_pytest(zoo/test_zoo.py COST 100)
  add_test(NAME test_zoo_over_20_seeds WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
    COMMAND Python3::Interpreter -m pytest -q -p no:cacheprovider zoo/test_zoo.py)
  set_tests_properties(test_zoo_over_20_seeds PROPERTIES LABELS slow TIMEOUT 7200
    ENVIRONMENT "OPGATE_BUILD_DIR=${PROJECT_BINARY_DIR};ZOO_SEEDS=20")
  opgate_add_pytest(ops/family/test_family_compiled.py LABELS slow TIMEOUT 7200)
  opgate_add_pytest(runners/test_release_sweep.py LABELS slow RUN_SERIAL ON TIMEOUT 3600)
endif()
