#include "parsers.h"

#include <cstdint>
#include <stdexcept>

#include "apps/builtin_operators.h"
#include "core/errors.h"
#include "engine/cases/binding.h"
#include "formats/cases/case_cells.h"
#include "formats/cases/header.h"
#include "formats/cases/literal_parser.h"
#include "formats/files/zip_archive.h"
#include "formats/tensors/names.h"
#include "graph/file.h"
#include "graph/plan.h"

namespace opgate {
namespace {

// A changed archive fails its checksum, so the input goes into a sound one.
std::string archive_of(const std::vector<std::pair<std::string, std::string_view>>& members) {
  static const ScratchFolder folder;
  write_zip(folder.path() / "a", members);
  return read_file(folder.path() / "a");
}

void read_literal(std::string_view text) {
  const std::string written = repr(parse_literal(text));
  try {
    if (repr(parse_literal(written)) == written) return;
  } catch (const SyntaxError& error) {
    // Written out, a value may need brackets and signs that the input did without.
    if (std::string_view(error.what()).starts_with("nesting")) return;
  }
  throw std::logic_error("this does not read back: " + written);
}

void read_cases(std::string_view bytes, Api api) {
  static const Registry registry = builtin_operators();
  const CaseFile file = parse_case_file(bytes, "cases", api);
  for (const CaseRow& row : file.rows) {
    suits_soc(row, "Ascend950");
    const BoundCase bound =
        bind_case(parse_case(row, api, registry), registry, {.api = api, .byte_limit = 1 << 18});
    for (const Tensor& tensor : bound.call.tensors)
      tensor.data->read_as_double({0, tensor.layout.elements()});
  }
}

void read_sheet(std::string_view sheet) {
  read_cases(
      archive_of(
          {{"xl/workbook.xml", R"(<w><sheets><sheet name="s" r:id="1"/></sheets></w>)"},
           {"xl/_rels/workbook.xml.rels",
            R"(<r><Relationship Id="1" Target="s"/><Relationship Type="/sharedStrings" Target="t"/></r>)"},
           {"xl/t",
            "<sst><si><t>api_name</t></si><si><r><t>re</t></r><r><t>mark</t></r></si></sst>"},
           {"xl/s", sheet}}),
      Api::aclnn);
}

void read_six_floats(const std::string& file, std::string bytes) {
  read_tensor(SharedBytes::of(std::move(bytes)), file, {DType::float32, DType::bfloat16},
              Layout::dense({2, 3}))
      ->read_as_double({0, 6});
}

void read_graph(std::string_view text) try {
  static const Registry registry = builtin_operators();
  const graph::Graph read = graph::from_json(text, registry, "graph");
  graph::Plan plan(read);
  plan.lay_out(/*shares=*/true);
  plan.verify();
} catch (const graph::GraphError& error) {
  throw SyntaxError(error.what());
}

void read_names(std::string_view text) {
  const std::string folder = folder_name(text);
  if (folder.starts_with('.') || folder.find('/') != std::string::npos || folder.size() > 120)
    throw std::logic_error("an unsafe folder: " + folder);
  if (!DataName::parse(text)) throw SyntaxError("no name of a tensor's file");
}

}  // namespace
}  // namespace opgate

bool run_parser(std::string_view input) try {
  using namespace opgate;
  const std::string_view rest = input.substr(input.empty() ? 0 : 1);
  switch (input.empty() ? 'L' : input.front()) {
    case 'A':
    case 'E':
      read_cases(rest, input.front() == 'A' ? Api::aclnn : Api::torch);
      break;
    case 'W':
      read_sheet(rest);
      break;
    case 'N':
      read_six_floats("a.npy", std::string(rest));
      break;
    case 'P':
      read_six_floats("a.pt",
                      archive_of({{"a/data.pkl", rest}, {"a/data/0", "six floats take 24 bytes"}}));
      break;
    case 'G':
      read_graph(rest);
      break;
    case 'H':
      return parse_signature(rest, "aclnnF", "f.h").has_value();
    case 'F':
      read_names(rest);
      break;
    default:
      read_literal(rest);
  }
  return true;
} catch (const opgate::UsageError&) {
  return false;
} catch (const opgate::InvalidCase&) {
  return false;
} catch (const opgate::SyntaxError&) {
  return false;
}

// libFuzzer's entry point.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, std::size_t size) {
  run_parser({reinterpret_cast<const char*>(data), size});
  return 0;
}
