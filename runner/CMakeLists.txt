opgate_add_layer(runner
  PUBLIC opgate_engine opgate_paths
  PRIVATE opgate_graph opgate_replay opgate_reports)
opgate_link_boost(opgate_runner program_options)
