// Prints the mixer, and saves it if a file is named. That is how assets/qwen3_next_mixer/ is made.
#include <cstdio>

#include "apps/builtin_operators.h"
#include "graph/file.h"
#include "mixer.h"

int main(int argc, char** argv) try {
  const opgate::Registry registry = opgate::builtin_operators();
  const opgate::graph::Graph graph = mixer::make_graph(registry);
  std::fputs(graph.text().c_str(), stdout);
  if (argc > 1) opgate::graph::save(graph, argv[1]);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
