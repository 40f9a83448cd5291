opgate_add_gtest(graph_test ON_TARGETS LABEL unit SOURCES builder_test.cpp mixer_test.cpp passes_test.cpp
  LIBRARIES example_mixer_graph nlohmann_json::nlohmann_json)
if(TARGET opgate_engine_module)
  opgate_add_pytest(test_graph_runs.py COST 50)
endif()
if(OPGATE_TORCH)
  opgate_add_pytest(test_graphs_on_torch.py COST 30)
endif()
