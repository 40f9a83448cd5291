file(MAKE_DIRECTORY "${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/python")
file(CREATE_LINK "${CMAKE_CURRENT_SOURCE_DIR}/opgate" "${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/python/opgate" SYMBOLIC)

# Python cannot load a sanitized module.
if(OPGATE_SANITIZE AND NOT OPGATE_TORCH)
  return()
endif()

# The native part of the package. It links neither Python nor LibTorch, so it suits any of both.
add_library(opgate_python_path STATIC native/operators.cpp native/python_path.cpp)
opgate_sees_folder(opgate_python_path PUBLIC python/native)
target_link_libraries(opgate_python_path
  PUBLIC opgate_core
  PRIVATE opgate_harness nlohmann_json::nlohmann_json)
target_compile_definitions(opgate_python_path PRIVATE "OPGATE_TORCH_VERSION=\"${Torch_VERSION}\"")
opgate_compile_by_folder(opgate_python_path)

# Nothing in the module calls these entry points, so an archive of them would be left out.
add_library(opgate_python_ensemble OBJECT native/ensemble.cpp)
target_link_libraries(opgate_python_ensemble PRIVATE opgate_ensemble nlohmann_json::nlohmann_json)
