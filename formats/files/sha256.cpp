#include "formats/files/sha256.h"

#include <fmt/ranges.h>
#include <openssl/sha.h>

#include <array>
#include <stdexcept>

namespace opgate {

std::string sha256(std::string_view bytes) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  if (SHA256(reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size(), digest.data()) ==
      nullptr)
    throw std::runtime_error("OpenSSL has no SHA-256; check OPENSSL_CONF");
  return fmt::format("{:02x}", fmt::join(digest, ""));
}

}  // namespace opgate
