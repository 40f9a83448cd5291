file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(opgate_graph STATIC ${sources})
add_library(opgate::graph ALIAS opgate_graph)
opgate_sees_folder(opgate_graph PUBLIC graph)
target_link_libraries(opgate_graph
  PUBLIC opgate_harness
  PRIVATE opgate_acl_headers opgate_ffi nlohmann_json::nlohmann_json)
opgate_compile_by_folder(opgate_graph)
