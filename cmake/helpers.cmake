# Lets a target include "<folder>/...". The source root is on no include path, so an include from
# a layer that the target does not link fails to compile.
function(opgate_sees_folder target scope folder)
  string(MAKE_C_IDENTIFIER "${folder}" name)
  set(root "${PROJECT_BINARY_DIR}/layers/${name}")
  cmake_path(GET folder PARENT_PATH parent)
  file(MAKE_DIRECTORY "${root}/${parent}")
  file(CREATE_LINK "${PROJECT_SOURCE_DIR}/${folder}" "${root}/${folder}" SYMBOLIC)
  target_include_directories(${target} ${scope} "${root}")
endfunction()

# The library opgate_<folder>, of all the sources in this folder and below it. The arguments are
# those of target_link_libraries, and so say which other folders it may use.
function(opgate_add_layer folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  add_library(opgate_${folder} STATIC ${sources})
  add_library(opgate::${folder} ALIAS opgate_${folder})
  opgate_sees_folder(opgate_${folder} PUBLIC ${folder})
  target_link_libraries(opgate_${folder} ${ARGN})
  opgate_compile_by_folder(opgate_${folder})
endfunction()

# Its headers go first, since another library's prefix may hold another Boost.
function(opgate_link_boost target library)
  target_link_libraries(${target} PRIVATE Boost::${library})
  target_include_directories(${target} SYSTEM BEFORE PRIVATE ${Boost_INCLUDE_DIRS})
endfunction()

# Exports the symbols that a linker version script lists, and leaves none undefined.
function(opgate_export_only target script)
  cmake_path(ABSOLUTE_PATH script)
  target_link_options(${target} PRIVATE "LINKER:--version-script=${script}" LINKER:--no-undefined)
  set_property(TARGET ${target} APPEND PROPERTY LINK_DEPENDS "${script}")
endfunction()

# Lets run_gate.sh know a library of our kernels under any name.
function(opgate_mark_as_ours target)
  target_sources(${target} PRIVATE "${PROJECT_SOURCE_DIR}/cmake/own_kernels_mark.c")
endfunction()

# A library that a runner loads at run time. It exports only names that start with opgate_.
function(opgate_add_module target)
  add_library(${target} MODULE ${ARGN})
  opgate_export_only(${target} "${PROJECT_SOURCE_DIR}/cmake/module_exports.map")
endfunction()

# Eigen has no run-time dispatch, and two sets of its flags in one binary break the one-definition
# rule. So goldens are built once per instruction set, as lib<name>_<set>.so.
function(opgate_add_golden_modules name)
  set(instruction_sets baseline)
  if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
    list(APPEND instruction_sets avx2)
  endif()
  if(OPGATE_QUICK)
    list(GET instruction_sets -1 instruction_sets)
  endif()
  add_custom_target(${name})
  foreach(set IN LISTS instruction_sets)
    opgate_add_module(${name}_${set} ${ARGN})
    target_link_libraries(${name}_${set} PRIVATE opgate_core Eigen3::Eigen)
    if(set STREQUAL "avx2")
      target_compile_options(${name}_${set} PRIVATE -mavx2 -mfma)
    endif()
    opgate_compile_by_folder(${name}_${set})
    add_dependencies(${name} ${name}_${set})
  endforeach()
endfunction()

# Most of a file's time, in the compiler and in clang-tidy, goes to its headers. So the files of a
# folder are compiled together, and must not give two things one name.
option(OPGATE_UNITY "Compile a folder at a time" ON)
function(opgate_compile_by_folder target)
  if(NOT OPGATE_UNITY)
    return()
  endif()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    cmake_path(ABSOLUTE_PATH source)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(GET folder FILENAME group)
    # Highway includes such a file once for each instruction set.
    # A codec takes long, and seldom changes.
    file(STRINGS "${source}" stands_alone REGEX "HWY_TARGET_INCLUDE|/codec\\.h")
    if(NOT stands_alone)
      set_source_files_properties("${source}" PROPERTIES UNITY_GROUP ${group})
    endif()
  endforeach()
endfunction()
