# Of the ACL headers it takes only the numbers of statuses.
opgate_add_layer(core
  PUBLIC fmt::fmt Threads::Threads nlohmann_json::nlohmann_json
  PRIVATE opgate_acl_headers opgate_highway ${CMAKE_DL_LIBS})
target_compile_definitions(opgate_core PUBLIC "OPGATE_VERSION=\"${PROJECT_VERSION}\"")
