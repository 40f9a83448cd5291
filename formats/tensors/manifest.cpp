#include "formats/tensors/manifest.h"

#include <nlohmann/json.hpp>

#include "core/errors.h"
#include "core/parallel.h"
#include "core/text.h"
#include "formats/cases/case_cells.h"
#include "formats/cases/columns.h"
#include "formats/files/file.h"
#include "formats/files/sha256.h"

namespace opgate {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Manifest::Checksum, bytes, sha256)

namespace {

namespace fs = std::filesystem;
using Description = Manifest::Description;

constexpr const char* kManifestFormat = "opgate-replay";
constexpr int kManifestVersion = 1;

Manifest::Checksum checksum_of(const fs::path& file) {
  const SharedBytes bytes = map_file(file);
  return {std::ssize(bytes.view), sha256(bytes.view)};
}

void require_checksum(const std::string& file, const Manifest::Checksum& wanted) {
  const Manifest::Checksum found = checksum_of(file);
  if (found.bytes != wanted.bytes)
    throw UsageError("{}: it has {} bytes, and had {} when it was prepared", file, found.bytes,
                     wanted.bytes);
  if (found.sha256 != wanted.sha256)
    throw UsageError("{}: it was altered; its SHA-256 is not the manifest's", file);
}

std::string fingerprint(const Description& description) {
  std::string text;
  for (const auto& [key, value] : description) text += fmt::format("{}={}\n", key, value);
  return sha256(text);
}

}  // namespace

// No case's folder has an @ in its name.
fs::path Manifest::file_for(const fs::path& folder) { return folder.string() + "@manifest.json"; }

std::optional<Manifest> Manifest::read(const fs::path& folder) {
  const fs::path file = file_for(folder);
  if (!fs::exists(fs::symlink_status(file))) return {};
  try {
    const auto json = nlohmann::json::parse(read_file(file));
    if (json.at("format") != kManifestFormat)
      throw UsageError("{}: this is no manifest of opgate", file.string());
    if (const int version = json.at("version"); version != kManifestVersion)
      throw UsageError("{}: its version is {}, and this opgate reads {}; use a later one",
                       file.string(), version, kManifestVersion);
    Manifest manifest{json.at("name"), json.at("seed"), json.at("case"), json.at("files")};
    if (json.contains("bounds")) manifest.bounds = json.at("bounds").get<Checksum>();
    if (json.at("fingerprint") != fingerprint(manifest.description))
      throw UsageError("{}: the manifest was altered; its fingerprint is not that of its case",
                       file.string());
    return manifest;
  } catch (const nlohmann::json::exception& error) {
    throw UsageError("{}: the manifest is damaged: {}", file.string(), excerpt(error.what()));
  }
}

fs::path Manifest::bounds_for(const fs::path& folder) { return folder.string() + "@bounds.cbor"; }

// Spelling, order and defaults do not count, and neither do tolerances or remarks. Stored manifests
// are compared with this text, so it can change only with the version.
Description Manifest::describe(const CaseRow& row, Api api) {
  const Case test = parse_case(row, api);
  Description description{{"data_key", test.data_key()}};
  for (const auto& [column, value] : tensor_facts(test)) description[column] = repr(value);
  for (const auto& [key, value] : test.attributes) description["attributes: " + key] = repr(value);
  for (const char* column : {"scalar_dtypes", "scalar_data_ranges"}) {
    if (!test.scalars.empty()) description[column] = repr(Column(row, column).literal());
  }
  return description;
}

void Manifest::add_checksums(const fs::path& folder) {
  for (const auto& entry : fs::directory_iterator(folder))
    files[entry.path().filename()] = checksum_of(entry);
  if (fs::exists(bounds_for(folder))) bounds = checksum_of(bounds_for(folder));
}

std::string Manifest::text() const {
  nlohmann::json json{{"format", kManifestFormat},
                      {"version", kManifestVersion},
                      {"name", name},
                      {"seed", seed},
                      {"case", description},
                      {"fingerprint", fingerprint(description)},
                      {"files", files}};
  if (bounds) json["bounds"] = *bounds;
  return json.dump(1) + "\n";
}

void Manifest::require_same_case(Description now, const fs::path& folder) const {
  Description then = description;
  for (const auto& entry : now) then[entry.first];
  for (const auto& [key, value] : then) {
    if (now[key] != value)
      throw UsageError(
          "{}: the case has changed since its data was prepared: {} was {}, and is {}; prepare it "
          "again",
          folder.string(), key, value.empty() ? "absent" : excerpt(value),
          now[key].empty() ? "absent" : excerpt(now[key]));
  }
}

void Manifest::require_same_files(const fs::path& folder, const std::set<std::string>& found,
                                  int threads) const {
  for (const auto& entry : files) {
    if (!found.contains(entry.first))
      throw UsageError("{}: the file is missing, though the manifest lists it",
                       (folder / entry.first).string());
  }
  const std::vector<std::string> names(found.begin(), found.end());
  parallel_for(std::ssize(names), threads, [&](int /*thread*/, int64_t item) {
    const std::string file = folder / names[item];
    const auto listed = files.find(names[item]);
    if (listed == files.end()) throw UsageError("{}: the manifest does not list this file", file);
    require_checksum(file, listed->second);
  });
  if (bounds) require_checksum(Manifest::bounds_for(folder), *bounds);
}

}  // namespace opgate
