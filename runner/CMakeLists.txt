opgate_add_layer(runner
  PUBLIC opgate_engine opgate_paths
  PRIVATE opgate_graph opgate_replay opgate_reports Boost::program_options)
