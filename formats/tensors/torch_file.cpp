#include "formats/tensors/torch_file.h"

#include <algorithm>
#include <array>
#include <utility>

#include "core/errors.h"
#include "formats/cases/literal_parser.h"
#include "formats/files/zip_archive.h"
#include "formats/tensors/pickle.h"

namespace opgate {
namespace {

using StorageClass = std::pair<DType, std::string_view>;

constexpr std::size_t kMaxPickleBytes = 1 << 16;
constexpr std::string_view kRebuildTensor = "torch._utils\n_rebuild_tensor_v2";
constexpr auto kStorageClasses = std::to_array<StorageClass>({
    {DType::bfloat16, "torch\nBFloat16Storage"},
    {DType::float16, "torch\nHalfStorage"},
    {DType::float32, "torch\nFloatStorage"},
    {DType::float64, "torch\nDoubleStorage"},
    {DType::int8, "torch\nCharStorage"},
    {DType::uint8, "torch\nByteStorage"},
    {DType::int16, "torch\nShortStorage"},
    {DType::int32, "torch\nIntStorage"},
    {DType::int64, "torch\nLongStorage"},
    {DType::boolean, "torch\nBoolStorage"},
    {DType::complex64, "torch\nComplexFloatStorage"},
    {DType::complex128, "torch\nComplexDoubleStorage"},
});
// Other dtypes have a storage of bytes, and are named in a further argument.
constexpr std::string_view kRebuildWithDType = "torch._utils\n_rebuild_tensor_v3";
constexpr std::string_view kUntypedStorage = "torch.storage\nUntypedStorage";
constexpr std::string_view kDTypePrefix = "torch\n";

std::string little_endian(uint64_t number, std::size_t bytes) {
  return {reinterpret_cast<const char*>(&number), bytes};
}
std::string pickled_integer(int64_t number) { return "\x8A\x08" + little_endian(number, 8); }
std::string pickled_text(const std::string& text) {
  return "X" + little_endian(text.size(), 4) + text;
}
std::string pickled_global(std::string_view name) { return fmt::format("c{}\n", name); }

std::string pickled_dims(const Dims& dims) {
  std::string tuple = "(";
  for (const int64_t dim : dims) tuple += pickled_integer(dim);
  return tuple + "t";
}

// Follows a pickle as far as it describes a plain tensor. Throws SyntaxError.
class TensorPickle {
 public:
  explicit TensorPickle(std::string_view bytes) : pickle_(parse_pickle(bytes)) {
    const auto& call = items(pickle_.root, Pickle::Kind::call, 2);
    const bool names_dtype = at(call[0], Pickle::Kind::global).text == kRebuildWithDType;
    if (!names_dtype && at(call[0], Pickle::Kind::global).text != kRebuildTensor) fail();
    // One more argument would say that the values are lazily negated or conjugated.
    const auto& arguments = items(call[1], Pickle::Kind::tuple, names_dtype ? 7 : 6);
    const auto& storage =
        items(items(arguments[0], Pickle::Kind::persistent, 1)[0], Pickle::Kind::tuple, 5);
    dtype = dtype_of(at(names_dtype ? arguments[6] : storage[1], Pickle::Kind::global).text);
    key = at(storage[2], Pickle::Kind::text).text;
    layout = {
        .shape = dims(arguments[2]), .strides = dims(arguments[3]), .offset = size(arguments[1])};
    if (layout.shape.size() != layout.strides.size()) fail();
  }

  DType dtype = DType::uint8;
  std::string key;
  Layout layout;

 private:
  [[noreturn]] static void fail() {
    throw SyntaxError("it holds no plain tensor of a supported dtype");
  }

  static DType dtype_of(std::string_view name) {
    const auto* const type = std::ranges::find(kStorageClasses, name, &StorageClass::second);
    if (type != kStorageClasses.end()) return type->first;
    const auto named = name.starts_with(kDTypePrefix) ? find_dtype(name.substr(kDTypePrefix.size()))
                                                      : std::nullopt;
    if (!named) fail();
    return *named;
  }

  const Pickle::Value& at(std::size_t index, Pickle::Kind kind) const {
    if (pickle_.values[index].kind != kind) fail();
    return pickle_.values[index];
  }

  const std::vector<std::size_t>& items(std::size_t index, Pickle::Kind kind,
                                        std::size_t count) const {
    if (at(index, kind).items.size() != count) fail();
    return at(index, kind).items;
  }

  int64_t size(std::size_t index) const {
    if (at(index, Pickle::Kind::integer).integer < 0) fail();
    return at(index, Pickle::Kind::integer).integer;
  }

  Dims dims(std::size_t index) const {
    Dims sizes;
    for (const std::size_t item : at(index, Pickle::Kind::tuple).items) sizes.push_back(size(item));
    return sizes;
  }

  Pickle pickle_;
};

}  // namespace

void write_torch_file(const std::filesystem::path& file, DType dtype, const Dims& shape,
                      std::string_view elements) {
  const auto* const type = std::ranges::find(kStorageClasses, dtype, &StorageClass::first);
  const bool has_class = type != kStorageClasses.end();
  const std::string storage =
      "(" + pickled_text("storage") + pickled_global(has_class ? type->second : kUntypedStorage) +
      pickled_text("0") + pickled_text("cpu") +
      pickled_integer(has_class ? element_count(shape) : std::ssize(elements)) + "tQ";
  const std::string no_gradient_and_no_hooks =
      "\x89" + pickled_global("collections\nOrderedDict") + ")R";
  const std::string pickle =
      "\x80\x02" + pickled_global(has_class ? kRebuildTensor : kRebuildWithDType) + "(" + storage +
      pickled_integer(0) + pickled_dims(shape) + pickled_dims(row_major_strides(shape)) +
      no_gradient_and_no_hooks +
      (has_class ? "" : pickled_global(fmt::format("{}{}", kDTypePrefix, dtype))) + "tR.";
  write_zip(file, {{"archive/data.pkl", pickle},
                   {"archive/byteorder", "little"},
                   {"archive/data/0", elements},
                   {"archive/version", "3\n"}});
}

RawTensor parse_torch_file(std::string_view bytes, const std::string& file) try {
  if (!is_zip(bytes)) throw SyntaxError("it is not in the format of torch.save since PyTorch 1.6");
  // torch.save does not compress.
  ZipArchive archive(bytes, file, bytes.size() + kMaxFileBytes);
  const auto name = std::ranges::find_if(
      archive.names(), [](const std::string& each) { return each.ends_with("/data.pkl"); });
  if (name == archive.names().end()) throw SyntaxError("it has no data.pkl");
  const std::string folder = name->substr(0, name->rfind('/'));
  if (archive.has(folder + "/byteorder") && archive.read(folder + "/byteorder") != "little")
    throw SyntaxError("it is not little-endian");
  const std::string pickle = archive.read(*name);
  if (pickle.size() > kMaxPickleBytes) throw SyntaxError("it holds more than a tensor");
  const TensorPickle tensor(pickle);
  return {SharedBytes::of(archive.read(folder + "/data/" + tensor.key)), tensor.dtype,
          tensor.layout};
} catch (const SyntaxError& error) {
  throw UsageError("{}: cannot read the tensor: {}", file, error.what());
}

}  // namespace opgate
