opgate_add_layer(graph
  PUBLIC opgate_engine opgate_formats opgate_paths
  PRIVATE opgate_acl_headers opgate_ffi)
