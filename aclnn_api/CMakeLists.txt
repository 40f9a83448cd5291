# The public headers alone, for code that reaches a library by dlopen.
add_library(opgate_acl_headers INTERFACE)
add_library(opgate::acl_headers ALIAS opgate_acl_headers)
target_include_directories(opgate_acl_headers INTERFACE
  "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>")

file(GLOB sources CONFIGURE_DEPENDS runtime/*.cpp runtime/cpu/*.cpp ops/*/api.cpp ops/*/cpu.cpp)
add_library(opgate_aclnn SHARED ${sources})
add_library(opgate::aclnn ALIAS opgate_aclnn)
opgate_sees_folder(opgate_aclnn PRIVATE aclnn_api)
opgate_mark_as_ours(opgate_aclnn)
# The version script alone decides what is exported.
set_target_properties(opgate_aclnn PROPERTIES CXX_VISIBILITY_PRESET default)
opgate_export_only(opgate_aclnn exports.map)
target_link_libraries(opgate_aclnn
  PUBLIC opgate_acl_headers
  PRIVATE opgate_highway Threads::Threads ${CMAKE_DL_LIBS})
# The library's threads outlive a dlclose. Its own calls must not bind to another ACL library.
target_link_options(opgate_aclnn PRIVATE LINKER:-z,nodelete LINKER:-Bsymbolic-functions)
# A linker with a sysroot, such as conda's, does not follow the library's own search path.
target_link_options(opgate_aclnn INTERFACE "LINKER:-rpath-link,${OPGATE_HIGHWAY_DIRECTORY}")
if(NOT OPGATE_SANITIZE)
  # So that a program built with an older compiler can link it.
  target_link_options(opgate_aclnn PRIVATE -static-libstdc++)
endif()
