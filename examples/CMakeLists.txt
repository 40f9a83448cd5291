# Each example checks its own result, so each is a test.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/examples")

add_executable(example_c_api c_api.c)
set_target_properties(example_c_api PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
target_link_libraries(example_c_api PRIVATE opgate::aclnn)
add_test(NAME example_c_api COMMAND example_c_api)

add_executable(example_session session.cpp)
target_link_libraries(example_session PRIVATE opgate::builtin opgate::paths)
add_test(NAME example_session COMMAND example_session)

if(OPGATE_TORCH)
  add_executable(example_libtorch libtorch.cpp)
  target_link_libraries(example_libtorch PRIVATE opgate::torch opgate::aclnn torch)
  add_test(NAME example_libtorch COMMAND example_libtorch)

  add_test(NAME example_python
    COMMAND Python3::Interpreter "${CMAKE_CURRENT_SOURCE_DIR}/decode.py" $<TARGET_FILE:opgate_torch>)
  set_tests_properties(example_python PROPERTIES
    ENVIRONMENT "TORCHINDUCTOR_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/inductor;TORCHINDUCTOR_FORCE_DISABLE_CACHES=1")
endif()

# consumer/ is a project of its own, which tests/packages/ builds. This target is for clang-tidy.
add_library(example_consumer OBJECT EXCLUDE_FROM_ALL consumer/delta_rule.cpp)
target_link_libraries(example_consumer PRIVATE opgate::acl_headers)

# tests/user_operators/ and tests/contracts/ gate these, each right and faulty.
foreach(source IN ITEMS own_library/rms_norm.c contracts/kernels.c)
  cmake_path(GET source STEM name)
  foreach(target IN ITEMS example_${name} example_faulty_${name})
    add_library(${target} MODULE ${source})
    set_target_properties(${target} PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/examples")
    target_link_libraries(${target} PRIVATE opgate::aclnn m)
  endforeach()
  target_compile_definitions(example_faulty_${name} PRIVATE FAULTY)
endforeach()

# tests/graph/ and bench/ use the mixer too.
add_library(example_mixer_graph STATIC qwen3_next_mixer/mixer.cpp)
target_include_directories(example_mixer_graph PUBLIC qwen3_next_mixer)
target_link_libraries(example_mixer_graph PUBLIC opgate::graph opgate::builtin)
add_executable(example_mixer qwen3_next_mixer/main.cpp)
target_link_libraries(example_mixer PRIVATE example_mixer_graph)
