#include <gtest/gtest.h>

#include "core/generator.h"
#include "formats/tensors/names.h"

namespace opgate {
namespace {

TEST(FolderName, FollowsTtksRule) {
  EXPECT_EQ(folder_name("a-1_b.c"), "a-1_b.c");
  EXPECT_EQ(folder_name(std::string(120, 'a')), std::string(120, 'a'));
  EXPECT_EQ(folder_name(std::string(121, 'a')).size(), 96U + 13U);
  EXPECT_EQ(folder_name(""), "case-e3b0c44298fc");
  EXPECT_EQ(folder_name("..").substr(0, 5), "case-");
  EXPECT_EQ(folder_name("_a /用 b.").substr(0, 4), "a_b-");
}

TEST(TensorFile, ReadsBackWhatItWrites) {
  const ScratchFolder folder;
  Random random(1);
  for (const DTypeInfo& type : all_dtypes()) {
    for (const DumpFormat format : {DumpFormat::bin, DumpFormat::npy, DumpFormat::pt}) {
      Dims shape(random.between(0, 4));
      for (int64_t& dim : shape) dim = random.between(0, 5);
      const Layout layout = Layout::dense(shape);
      const SourcePtr data = make_random_source(type.dtype, layout.elements(), {0, 100}, 7);
      const DataName name{
          .role = "input", .dtype = std::string(type.name), .shape = shape, .format = format};
      ASSERT_EQ(DataName::parse(name.text()).value_or(DataName()).text(), name.text());

      const std::string file = folder.path() / name.text();
      TensorWriter writer(file, format, type.dtype, shape);
      writer.write(0, storage_image(*data, layout));
      writer.commit();
      const Interval all{0, layout.elements()};
      EXPECT_EQ(read_tensor(map_file(file), file, {type.dtype}, layout)->read_as_double(all),
                data->read_as_double(all))
          << file;
    }
  }
}

}  // namespace
}  // namespace opgate
