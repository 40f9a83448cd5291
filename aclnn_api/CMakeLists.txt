# The public headers alone, for code that reaches a library by dlopen.
add_library(opgate_acl_headers INTERFACE)
add_library(opgate::acl_headers ALIAS opgate_acl_headers)
target_include_directories(opgate_acl_headers INTERFACE
  "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>")

# All but the CUDA back end. The version script alone decides what is exported.
set(CMAKE_CXX_VISIBILITY_PRESET default)
file(GLOB sources CONFIGURE_DEPENDS runtime/*.cpp runtime/cpu/*.cpp ops/*/api.cpp ops/*/cpu.cpp)
add_library(opgate_aclnn_common OBJECT ${sources})
opgate_sees_folder(opgate_aclnn_common PUBLIC aclnn_api)
target_link_libraries(opgate_aclnn_common
  PUBLIC opgate_acl_headers opgate_highway Threads::Threads ${CMAKE_DL_LIBS})

# The further arguments are the object libraries of a CUDA back end.
function(opgate_add_aclnn_library name)
  add_library(${name} SHARED)
  opgate_mark_as_ours(${name})
  opgate_export_only(${name} "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/exports.map")
  target_link_libraries(${name} PUBLIC opgate_acl_headers PRIVATE opgate_aclnn_common ${ARGN})
  set_target_properties(${name} PROPERTIES LINKER_LANGUAGE CXX)
  # The library's threads outlive a dlclose. Its own calls must not bind to another ACL library.
  target_link_options(${name} PRIVATE LINKER:-z,nodelete LINKER:-Bsymbolic-functions)
  # A linker with a sysroot, such as conda's, does not follow the library's own search path.
  target_link_options(${name} INTERFACE "LINKER:-rpath-link,${OPGATE_HIGHWAY_DIRECTORY}")
  if(NOT OPGATE_SANITIZE)
    # So that a program built with an older compiler can link it.
    target_link_options(${name} PRIVATE -static-libstdc++)
  endif()
endfunction()

set(CMAKE_CXX_VISIBILITY_PRESET hidden)
file(GLOB cuda_kernels CONFIGURE_DEPENDS ops/*/cuda.cu)
file(GLOB cuda_backend CONFIGURE_DEPENDS runtime/cuda/c*.cpp)
if(OPGATE_HAS_CUDA)
  add_library(opgate_cuda OBJECT ${cuda_backend} ${cuda_kernels})
  target_compile_definitions(opgate_cuda PRIVATE OPGATE_CUDA_SIMULATED=false)
  target_compile_options(opgate_cuda PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:${OPGATE_KERNEL_FLAGS}>")
  # The static runtime opens the driver itself, so the library also loads where there is none.
  target_link_libraries(opgate_cuda PRIVATE CUDA::cudart_static)
else()
  add_library(opgate_cuda OBJECT runtime/cuda/absent.cpp)
endif()
opgate_sees_folder(opgate_cuda PRIVATE aclnn_api)
target_link_libraries(opgate_cuda PRIVATE opgate_acl_headers)

opgate_add_aclnn_library(opgate_aclnn opgate_cuda)
add_library(opgate::aclnn ALIAS opgate_aclnn)

if(TARGET Boost::context)
  add_subdirectory(runtime/cuda_sim)
endif()
