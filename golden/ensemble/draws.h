// Judges a random output of integers, such as sampled tokens, by its support and its distribution.
#pragma once

#include <cstdint>
#include <span>
#include <string>

namespace opgate::ensemble {

// `draws` has a row for each element: `count` draws of the reference, then as many of the kernel.
// Says how the two differ by more than chance. Empty if they do not.
std::string difference_of_draws(std::span<const int64_t> draws, int64_t count);

}  // namespace opgate::ensemble
