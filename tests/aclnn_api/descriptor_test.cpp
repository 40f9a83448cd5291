#include "fixture.h"

namespace {

using Dims = std::vector<int64_t>;

Dims read_dims(aclnnStatus (*read)(const aclTensor*, int64_t**, uint64_t*),
               const aclTensor* tensor) {
  int64_t* values = nullptr;
  uint64_t count = 0;
  EXPECT_OK(read(tensor, &values, &count));
  Dims dims(values, values + count);
  delete[] values;
  return dims;
}

TEST(Descriptor, GivesBackWhatItWasMadeFrom) {
  const Dims shape{2, 3};
  const Dims strides{8, 2};
  const Dims storage{20};
  float data = 0;
  aclTensor* tensor = aclCreateTensor(shape.data(), 2, ACL_FLOAT, strides.data(), 5, ACL_FORMAT_NC,
                                      storage.data(), 1, &data);
  EXPECT_EQ(read_dims(aclGetViewShape, tensor), shape);
  EXPECT_EQ(read_dims(aclGetViewStrides, tensor), strides);
  EXPECT_EQ(read_dims(aclGetStorageShape, tensor), storage);
  int64_t offset = 0;
  aclFormat format{};
  aclDataType dtype = ACL_DT_UNDEFINED;
  void* address = nullptr;
  EXPECT_OK(aclGetViewOffset(tensor, &offset));
  EXPECT_OK(aclGetFormat(tensor, &format));
  EXPECT_OK(aclGetDataType(tensor, &dtype));
  EXPECT_OK(aclGetRawTensorAddr(tensor, &address));
  EXPECT_EQ(offset, 5);
  EXPECT_EQ(format, ACL_FORMAT_NC);
  EXPECT_EQ(dtype, ACL_FLOAT);
  EXPECT_EQ(address, &data);
  EXPECT_EQ(aclGetViewOffset(tensor, nullptr), 161001);
  EXPECT_EQ(aclGetViewOffset(nullptr, &offset), 161001);
  EXPECT_OK(aclDestroyTensor(tensor));
}

TEST(Descriptor, TakesNullStridesAsRowMajor) {
  const aclTensor* tensor = make_tensor({2, 3, 4}, ACL_BF16, nullptr);
  EXPECT_EQ(read_dims(aclGetViewStrides, tensor), (Dims{12, 4, 1}));
  EXPECT_OK(aclDestroyTensor(tensor));
}

TEST(Descriptor, IsNullAfterARefusal) {
  EXPECT_EQ(aclCreateTensor(nullptr, 2, ACL_FLOAT, nullptr, 0, ACL_FORMAT_ND, nullptr, 0, nullptr),
            nullptr);
  EXPECT_THAT(recent_error(), testing::HasSubstr("viewDims is null"));
  EXPECT_EQ(make_tensor({2, -3}, ACL_FLOAT, nullptr), nullptr);
  EXPECT_THAT(recent_error(), testing::HasSubstr("viewDims is (2, -3)"));
  EXPECT_EQ(make_tensor({INT64_MAX, INT64_MAX}, ACL_FLOAT, nullptr), nullptr);
  EXPECT_THAT(recent_error(), testing::HasSubstr("2^58"));
  EXPECT_EQ(make_tensor({1}, static_cast<aclDataType>(99), nullptr), nullptr);
  EXPECT_THAT(recent_error(), testing::HasSubstr("dataType is 99"));
  EXPECT_EQ(aclCreateScalar(nullptr, ACL_FLOAT), nullptr);
}

TEST(Descriptor, MayBeNullWhenDestroyed) {
  EXPECT_OK(aclDestroyTensor(nullptr));
  EXPECT_OK(aclDestroyScalar(nullptr));
  EXPECT_OK(aclDestroyIntArray(nullptr));
  EXPECT_OK(aclDestroyTensorList(nullptr));
}

TEST(Descriptor, GoesWithItsList) {
  const std::array members{make_tensor({1}, ACL_FLOAT, nullptr),
                           make_tensor({}, ACL_INT8, nullptr)};
  const aclTensorList* list = aclCreateTensorList(members.data(), members.size());
  uint64_t size = 0;
  EXPECT_OK(aclGetTensorListSize(list, &size));
  EXPECT_EQ(size, 2U);
  EXPECT_OK(aclDestroyTensorList(list));
  EXPECT_TRUE(refused(aclDestroyTensor(members[1]), 161002, {"not a live"}));
}

TEST(Descriptor, IsRefusedAsAnotherKind) {
  const Dims values{4, 5, 6};
  const aclIntArray* array = aclCreateIntArray(values.data(), values.size());
  EXPECT_TRUE(
      refused(aclDestroyTensor(reinterpret_cast<const aclTensor*>(array)), 161002, {"not a live"}));
  uint64_t size = 0;
  EXPECT_OK(aclGetIntArraySize(array, &size));
  EXPECT_EQ(size, 3U);
  EXPECT_OK(aclDestroyIntArray(array));
}

}  // namespace
