// A function with a stack of its own, which can pause. It tells ASan of each change of stack.
#pragma once

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

#include <boost/context/fiber.hpp>
#include <boost/context/protected_fixedsize_stack.hpp>
#include <utility>

namespace opgate::sim {

// It is never destroyed, since Boost would unwind its stack behind ASan's back.
class Fiber {
 public:
  // `body` must not return. Stacks are staggered by `index`, so that their tops share no cache set.
  template <class Body>
  Fiber(unsigned index, Body body)
      : stack_(boost::context::protected_fixedsize_stack(kStackBytes).allocate()) {
    const std::size_t stagger = std::size_t{index} % 16 * 256;
    const boost::context::preallocated place(static_cast<char*>(stack_.sp) - stagger,
                                             stack_.size - stagger, stack_);
    inside_ = {std::allocator_arg, place, boost::context::protected_fixedsize_stack(kStackBytes),
               [this, body](boost::context::fiber&& caller) {
                 outside_ = std::move(caller);
                 arrive(nullptr, &outer_bottom_, &outer_bytes_);
                 body();
                 return std::move(outside_);
               }};
  }
  Fiber(const Fiber&) = delete;
  Fiber& operator=(const Fiber&) = delete;

  void resume() {
    void* frames = nullptr;
    depart(&frames, static_cast<char*>(stack_.sp) - stack_.size, stack_.size);
    inside_ = std::move(inside_).resume();
    arrive(frames, nullptr, nullptr);
  }

  // From inside the body.
  void pause() {
    void* frames = nullptr;
    depart(&frames, outer_bottom_, outer_bytes_);
    outside_ = std::move(outside_).resume();
    arrive(frames, &outer_bottom_, &outer_bytes_);
  }

 private:
  static constexpr std::size_t kStackBytes = std::size_t{128} << 10;
#ifdef __SANITIZE_ADDRESS__
  static constexpr auto depart = __sanitizer_start_switch_fiber;
  static constexpr auto arrive = __sanitizer_finish_switch_fiber;
#else
  static constexpr auto depart = [](auto...) {};
  static constexpr auto arrive = depart;
#endif

  boost::context::stack_context stack_;
  boost::context::fiber inside_, outside_;
  const void* outer_bottom_ = nullptr;
  std::size_t outer_bytes_ = 0;
};

}  // namespace opgate::sim
