#include <gtest/gtest.h>

#include "apps/builtin_operators.h"
#include "engine/probes/probes.h"
#include "formats/cases/case_cells.h"

namespace opgate {
namespace {

// A rerun reads a probe from its row, and a worker from its message.
TEST(CaseCells, EveryProbeOfTheBundledCasesComesBackFromItsRowAndItsMessage) {
  for (const Api api : {Api::aclnn, Api::torch}) {
    const Domain domain(builtin_operators(), {.api = api}, {});
    for (const char* name : {"add", "causal_conv1d_update", "scatter_pa_kv_cache"}) {
      const CaseFile file =
          read_case_file(fmt::format("{}/assets/{}/smoke_{}.csv", OPGATE_SOURCE_DIR, name,
                                     api == Api::aclnn ? "aclnn" : "e2e"),
                         api);
      SeenProbes seen;
      const std::vector<Probe> probes =
          derive_probes(parse_case(file.rows.at(0), api, domain.registry()), domain,
                        {ProbeKind::standard, ProbeKind::invalid}, seen);
      ASSERT_GT(probes.size(), 20);
      for (const Probe& probe : probes) {
        const CaseRow row = row_of(probe.test, api);
        Case read = parse_case(row, api, domain.registry());
        ASSERT_TRUE(std::ranges::is_permutation(read.attributes, probe.test.attributes));
        read.attributes = probe.test.attributes;
        ASSERT_EQ(tensor_facts(read), tensor_facts(probe.test)) << probe.test.name;
        ASSERT_EQ(row_of(read, api).cells, row.cells);
        ASSERT_EQ(row_of(decode<Case>(encode(probe.test)), api).cells, row.cells);
      }
    }
  }
}

}  // namespace

}  // namespace opgate
