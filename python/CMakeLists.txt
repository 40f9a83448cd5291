file(MAKE_DIRECTORY "${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/python")
file(CREATE_LINK "${CMAKE_CURRENT_SOURCE_DIR}/opgate" "${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/python/opgate" SYMBOLIC)

# As in the wheel, pytest finds the plugin by its entry point.
set(metadata "${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/python/opgate.dist-info")
file(WRITE "${metadata}/METADATA" "Metadata-Version: 2.1\nName: opgate\nVersion: ${PROJECT_VERSION}\n")
file(WRITE "${metadata}/entry_points.txt" "[pytest11]\nopgate = opgate.api.pytest_plugin\n")

configure_file("${PROJECT_SOURCE_DIR}/cmake/opgate.in" "${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/opgate" @ONLY)

set(OPGATE_PYTHONS "${Python3_EXECUTABLE}" CACHE STRING
  "The interpreters to build the Python module for. One of 3.12 or later serves all of those")

# Python cannot load a sanitized module.
if((OPGATE_SANITIZE AND NOT OPGATE_TORCH) OR OPGATE_QUICK OR CMAKE_CROSSCOMPILING OR NOT OPGATE_PYTHONS)
  return()
endif()
set(OPGATE_NANOBIND "" CACHE PATH "nanobind's folder, if the first of OPGATE_PYTHONS cannot import it")
set(nanobind "${OPGATE_NANOBIND}")
if(NOT nanobind)
  list(GET OPGATE_PYTHONS 0 python)
  execute_process(COMMAND "${python}" -c "import nanobind; print(nanobind.__path__[0], end='')"
    OUTPUT_VARIABLE nanobind ERROR_QUIET)
endif()
if(NOT nanobind)
  message(WARNING "${python} cannot import nanobind, so e2e_runner, plugins and the Python package are left out")
  return()
endif()

# The binding links no LibTorch, so it suits any PyTorch. It is compiled once for each ABI.
file(GLOB sources CONFIGURE_DEPENDS native/*.cpp)
set(tags "")
foreach(python IN LISTS OPGATE_PYTHONS)
  execute_process(COMMAND "${python}" -c [[
import sys, sysconfig
own = sysconfig.get_config_var("SOABI")
print("abi3" if sys.version_info >= (3, 12) else own, sysconfig.get_path("include"), sep=";", end="")
]] OUTPUT_VARIABLE facts COMMAND_ERROR_IS_FATAL ANY)
  list(POP_FRONT facts tag headers)
  if(tag IN_LIST tags)
    continue()
  endif()
  list(APPEND tags ${tag})

  add_library(opgate_nanobind_${tag} STATIC "${nanobind}/src/nb_combined.cpp")
  target_include_directories(opgate_nanobind_${tag} SYSTEM
    PUBLIC "${headers}" "${nanobind}/include" PRIVATE "${nanobind}/ext/robin_map/include")
  # The domain keeps our types from other modules, whose C++ runtime may be another.
  target_compile_definitions(opgate_nanobind_${tag}
    PUBLIC NB_DOMAIN=opgate $<$<STREQUAL:${tag},abi3>:Py_LIMITED_API=0x030C0000>)
  target_compile_options(opgate_nanobind_${tag} PRIVATE -w -fno-strict-aliasing)

  add_library(opgate_binding_${tag} OBJECT ${sources})
  opgate_sees_folder(opgate_binding_${tag} PRIVATE python/native)
  target_link_libraries(opgate_binding_${tag}
    PUBLIC opgate_runner PRIVATE opgate_nanobind_${tag} opgate_ensemble opgate_graph opgate_reports)
  target_compile_definitions(opgate_binding_${tag} PRIVATE "OPGATE_TORCH_VERSION=\"${Torch_VERSION}\"")
  target_compile_options(opgate_binding_${tag} PRIVATE -O1)
  opgate_compile_by_folder(opgate_binding_${tag})
  # clang-tidy needs to see these files only once.
  list(LENGTH tags count)
  set_target_properties(opgate_nanobind_${tag} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  if(count GREATER 1)
    set_target_properties(opgate_binding_${tag} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  endif()
endforeach()
set(OPGATE_PYTHON_TAGS ${tags} PARENT_SCOPE)

# lib/<NAME>.<tag>.so for each Python. The sources define python_program().
function(opgate_add_python_module target)
  cmake_parse_arguments(PARSE_ARGV 1 module "" "NAME" "SOURCES;LIBRARIES")
  add_custom_target(${target})
  foreach(tag IN LISTS OPGATE_PYTHON_TAGS)
    add_library(${target}_${tag} MODULE ${module_SOURCES})
    set_target_properties(${target}_${tag} PROPERTIES PREFIX "" OUTPUT_NAME ${module_NAME} SUFFIX .${tag}.so)
    target_link_libraries(${target}_${tag} PRIVATE opgate_binding_${tag} ${module_LIBRARIES})
    target_link_options(${target}_${tag} PRIVATE "LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/module_exports.map")
    add_dependencies(${target} ${target}_${tag})
  endforeach()
endfunction()
