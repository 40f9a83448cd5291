opgate_add_layer(paths PUBLIC opgate_engine PRIVATE opgate_acl_headers opgate_ffi)
target_compile_definitions(opgate_paths PRIVATE "OPGATE_DEFAULT_PYTHON=\"${Python3_EXECUTABLE}\"")
