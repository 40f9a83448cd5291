#pragma once

#include <string>

#include "acl/acl_base.h"

namespace opgate::acl {

bool is_known(aclDataType dtype);
// "bfloat16", or "dtype 99" for a value that names no type.
std::string dtype_name(aclDataType dtype);

}  // namespace opgate::acl
