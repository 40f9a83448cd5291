# The folders are fixed, whatever the system's custom is, because a runner looks in ../lib.
include(CMakePackageConfigHelpers)

set(package lib/cmake/opgate)
set(assets share/opgate/assets)

set(exported opgate_acl_headers opgate_aclnn aclnn_runner)
get_target_property(modules opgate_golden MANUALLY_ADDED_DEPENDENCIES)
if(TARGET opgate_cuda_sim)
  list(APPEND exported opgate_cuda_sim)
endif()
if(TARGET e2e_runner)
  list(APPEND exported e2e_runner)
  foreach(tag IN LISTS OPGATE_PYTHON_TAGS)
    list(APPEND modules opgate_engine_module_${tag})
  endforeach()
endif()
if(OPGATE_TORCH)
  list(APPEND exported opgate_torch)
  list(APPEND modules opgate_eager_path opgate_allocator)
endif()
if(TARGET params_to_cases)
  list(APPEND exported params_to_cases)
endif()

foreach(target IN LISTS exported modules)
  string(REGEX REPLACE "^opgate_" "" name ${target})
  # Libraries from outside the tree, such as LibTorch, stay where the build found them.
  set_target_properties(${target} PROPERTIES EXPORT_NAME ${name} INSTALL_RPATH_USE_LINK_PATH ON)
  set_property(TARGET ${target} APPEND PROPERTY INSTALL_RPATH "$ORIGIN/../lib")
endforeach()

# The headers have a folder of their own, so that in a shared prefix they hide no other acl/acl.h.
install(TARGETS ${exported} EXPORT opgate-targets
  RUNTIME DESTINATION bin LIBRARY DESTINATION lib INCLUDES DESTINATION include/opgate)
install(TARGETS ${modules} LIBRARY DESTINATION lib)
install(DIRECTORY aclnn_api/include/ DESTINATION include/opgate)
# A wheel has the Python package around this tree.
if(NOT SKBUILD)
  install(DIRECTORY python/opgate "${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/python/opgate.dist-info"
    DESTINATION lib/python PATTERN __pycache__ EXCLUDE)
  install(PROGRAMS "${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/opgate" DESTINATION bin)
endif()
install(DIRECTORY assets/ DESTINATION ${assets}
  REGEX "(\\.cpp|\\.h|/CMakeLists\\.txt|/__pycache__|_(result|rerun|shrunk)\\.csv)$" EXCLUDE)
install(DIRECTORY examples/ DESTINATION share/opgate/examples USE_SOURCE_PERMISSIONS
  REGEX "/(examples/CMakeLists\\.txt|build|__pycache__)$" EXCLUDE)
install(DIRECTORY docs/ DESTINATION share/opgate/docs)

configure_package_config_file(cmake/opgate-config.cmake.in package/opgate-config.cmake
  INSTALL_DESTINATION ${package} PATH_VARS assets)
write_basic_package_version_file(package/opgate-config-version.cmake COMPATIBILITY SameMinorVersion)
configure_file(cmake/opgate.pc.in package/opgate.pc @ONLY)
install(EXPORT opgate-targets NAMESPACE opgate:: DESTINATION ${package})
install(FILES cmake/gate.cmake
  "${PROJECT_BINARY_DIR}/package/opgate-config.cmake"
  "${PROJECT_BINARY_DIR}/package/opgate-config-version.cmake" DESTINATION ${package})
install(PROGRAMS cmake/run_gate.sh DESTINATION ${package})
install(FILES "${PROJECT_BINARY_DIR}/package/opgate.pc" DESTINATION lib/pkgconfig)
