"""examples/consumer, with opgate as a part of its build."""

import shutil

import pytest
from packages.projects import KEPT, check_consumer, copy_checkout, same_tools, setting, succeed
from support import SOURCE

GRAPH_TARGET = """
add_executable(chain chain.cpp)
target_compile_features(chain PRIVATE cxx_std_20)
target_link_libraries(chain PRIVATE opgate::graph opgate::builtin)
"""
GRAPH_PROGRAM = """
#include <cstdio>
#include "apps/builtin_operators.h"
#include "graph/builder.h"
#include "graph/session.h"
using namespace opgate;
int main(int, char** argv) {
  const Registry registry = builtin_operators();
  graph::Builder b("chain", registry);
  const graph::Op x = b.parameter("x", DType::float32, {1});
  b.output("y", b.call("", "add", {{"self", x}, {"other", x}})["out"]);
  graph::Session session(b.build(), registry, graph::Switches::of("release"),
                         {.libraries = {argv[1]}, .backend = "cpu"});
  session.write("x", {21});
  session.step();
  std::printf("%g", session.read_values("y")[0]);
}
"""


def test_the_consumer_gates_its_kernel_and_runs_a_graph_through_a_git_url(tmp_path):
    if not shutil.which("git"):
        pytest.skip("git is not installed")
    repository = copy_checkout(tmp_path / "opgate")
    project = shutil.copytree(SOURCE / "examples/consumer", tmp_path / "consumer")
    with (project / "CMakeLists.txt").open("a") as file:
        file.write(GRAPH_TARGET)
    (project / "chain.cpp").write_text(GRAPH_PROGRAM)
    # The same path each time lets ccache help.
    build = KEPT / "fetch_content"
    shutil.rmtree(build, ignore_errors=True)
    check_consumer(
        project,
        build,
        *same_tools(),
        f"-DCMAKE_PREFIX_PATH={setting('CMAKE_PREFIX_PATH')}",
        f"-DOPGATE_GIT_URL={repository.as_uri()}",
    )
    assert succeed(build / "chain", next(build.rglob("libopgate_aclnn.so"))) == "42"
