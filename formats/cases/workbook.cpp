#include "formats/cases/workbook.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <pugixml.hpp>
#include <utility>

#include "core/errors.h"
#include "core/number_text.h"
#include "core/text.h"
#include "formats/cases/table.h"
#include "formats/files/file.h"

namespace opgate {
namespace {

using Node = pugi::xml_node;

constexpr const char* kWorkbookPart = "xl/workbook.xml";

// Writers differ in the prefixes that they give to namespaces.
std::string_view local_name(std::string_view name) { return name.substr(name.find(':') + 1); }

std::vector<Node> children(Node parent, std::string_view name) {
  std::vector<Node> found;
  for (const Node each : parent.children()) {
    if (local_name(each.name()) == name) found.push_back(each);
  }
  return found;
}

Node child(Node parent, std::string_view name) {
  return parent.find_child([&](Node each) { return local_name(each.name()) == name; });
}

std::string_view attribute(Node node, std::string_view name) {
  return node
      .find_attribute([&](pugi::xml_attribute each) { return local_name(each.name()) == name; })
      .value();
}

// A string with its runs of formatting joined. Excel writes a carriage return as _x000D_.
std::string rich_text(Node item) {
  constexpr std::string_view kReturn = "_x000D_";
  std::string text = child(item, "t").child_value();
  for (const Node run : children(item, "r")) text += child(run, "t").child_value();
  for (std::size_t at = 0; (at = text.find(kReturn, at)) != std::string::npos;)
    std::fill_n(text.begin() + static_cast<std::ptrdiff_t>(at), kReturn.size(), ' ');
  return text;
}

struct Address {
  std::size_t column = 0;  // from 0
  int row = 0;             // from 1
};

class WorkbookReader {
 public:
  explicit WorkbookReader(ZipArchive& archive) : archive_(archive), budget_(archive.file()) {
    pugi::xml_document relations;
    for (const Node each :
         children(load("xl/_rels/workbook.xml.rels", relations), "Relationship")) {
      const std::string target(attribute(each, "Target"));
      const std::string part = target.starts_with('/') ? target.substr(1) : "xl/" + target;
      parts_[std::string(attribute(each, "Id"))] = part;
      if (!attribute(each, "Type").ends_with("/sharedStrings")) continue;
      pugi::xml_document strings;
      for (const Node item : children(load(part, strings), "si"))
        strings_.push_back(rich_text(item));
    }
  }

  Sheet read(const std::optional<std::string>& wanted, std::vector<std::string>& warnings) {
    pugi::xml_document workbook;
    const std::vector<Node> sheets =
        children(child(load(kWorkbookPart, workbook), "sheets"), "sheet");
    std::vector<std::string_view> names(sheets.size());
    std::ranges::transform(sheets, names.begin(),
                           [](Node each) { return attribute(each, "name"); });
    if (names.empty()) throw damaged("it has no sheet");
    const auto chosen = wanted ? std::ranges::find(names, *wanted) : names.begin();
    if (chosen == names.end())
      throw UsageError("--sheet is '{}'; the sheets of {} are {}", wanted.value_or(""),
                       archive_.file(), fmt::join(names, ", "));
    if (!wanted && names.size() > 1)
      warnings.push_back(fmt::format("{}: only the sheet {} was read; --sheet picks one of {}",
                                     archive_.file(), *chosen, fmt::join(names, ", ")));

    pugi::xml_document document;
    const Node root =
        load(parts_[std::string(attribute(sheets[chosen - names.begin()], "id"))], document);
    sheet_.name = *chosen;
    int line = 0;
    for (const Node row : children(child(root, "sheetData"), "row")) {
      const int previous = line;
      line = number_in<int>(attribute(row, "r")).value_or(line + 1);
      if (line <= previous || line == INT32_MAX) throw damaged("its rows are out of order");
      read_row(row, line);
    }
    for (const Node merged : children(child(root, "mergeCells"), "mergeCell"))
      fill_down(attribute(merged, "ref"));
    return std::move(sheet_);
  }

 private:
  UsageError damaged(std::string_view problem) const {
    return UsageError("{}: the workbook is damaged: {}", archive_.file(), problem);
  }

  // pugixml expands no entity that a document defines, and opens no other file.
  Node load(const std::string& part, pugi::xml_document& document) {
    const std::string bytes = archive_.read(part);
    const pugi::xml_parse_result result = document.load_buffer(
        bytes.data(), bytes.size(), pugi::parse_default | pugi::parse_ws_pcdata_single);
    if (!result) throw damaged(fmt::format("{}: {}", part, result.description()));
    return document.document_element();
  }

  Address address(std::string_view text) const {
    const std::size_t letters = text.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ");
    const auto row =
        letters >= 1 && letters <= 3 ? number_in<int>(text.substr(letters)) : std::nullopt;
    if (!row) throw damaged(fmt::format("'{}' is no cell", excerpt(text)));
    std::size_t column = 0;
    for (const char letter : text.substr(0, letters)) column = 26 * column + (letter - 'A' + 1);
    return {column - 1, *row};
  }

  std::string text_of(Node cell, int line) const {
    const std::string_view type = attribute(cell, "t");
    const std::string_view value = child(cell, "v").child_value();
    if (type == "inlineStr") return rich_text(child(cell, "is"));
    if (value.empty() && !child(cell, "f").empty() && (type != "str" || child(cell, "v").empty()))
      throw UsageError(
          "{}[{}]:{}: the formula in cell {} has no stored value; open the workbook in a "
          "spreadsheet and save it",
          archive_.file(), sheet_.name, line, excerpt(attribute(cell, "r")));
    if (value.empty()) return "";
    if (type == "b") return value == "0" || value == "false" ? "False" : "True";
    if (type != "s") return std::string(value);
    const auto index = number_in<std::size_t>(value);
    if (!index || *index >= strings_.size()) throw damaged("a cell names a string that it lacks");
    return strings_[*index];
  }

  void put(CsvRecord& record, std::size_t column, std::string_view text) {
    // One stored string may fill any number of cells.
    text_bytes_ += text.size() + 1;
    if (text_bytes_ > kMaxFileBytes)
      throw UsageError("{}: it unpacks to over {} MiB, which is the limit", archive_.file(),
                       kMaxFileBytes >> 20);
    if (column >= record.cells.size()) record.cells.resize(column + 1);
    record.cells[column] = trim(text);
  }

  void read_row(Node row, int line) {
    CsvRecord record{.line = line};
    std::size_t column = 0;
    for (const Node cell : children(row, "c")) {
      if (const std::string_view name = attribute(cell, "r"); !name.empty())
        column = address(name).column;
      if (const std::string text = text_of(cell, line); !text.empty()) put(record, column, text);
      ++column;
    }
    if (budget_.admit(record)) sheet_.records.push_back(std::move(record));
  }

  // A cell that is merged over several rows shows its value for each, and stores it for the first.
  void fill_down(std::string_view range) {
    const Address first = address(range.substr(0, range.find(':')));
    const Address last = address(range.substr(range.find(':') + 1));
    auto record = std::ranges::lower_bound(sheet_.records, first.row, {}, &CsvRecord::line);
    if (record == sheet_.records.end() || record->line != first.row ||
        first.column >= record->cells.size())
      return;
    const std::string text = record->cells[first.column];
    for (++record; record != sheet_.records.end() && record->line <= last.row; ++record) {
      // The budget has not seen the empty cells that this may add.
      text_bytes_ +=
          sizeof(std::string) * (first.column + 1 - std::min(first.column, record->cells.size()));
      put(*record, first.column, text);
    }
  }

  ZipArchive& archive_;
  TableBudget budget_;
  std::map<std::string, std::string> parts_;  // by relationship
  std::vector<std::string> strings_;
  std::size_t text_bytes_ = 0;
  Sheet sheet_;
};

}  // namespace

bool is_workbook(const ZipArchive& archive) { return archive.has(kWorkbookPart); }

Sheet read_sheet(ZipArchive& archive, const std::optional<std::string>& name,
                 std::vector<std::string>& warnings) {
  return WorkbookReader(archive).read(name, warnings);
}

}  // namespace opgate
