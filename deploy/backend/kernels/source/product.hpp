// The matrix product under every dense convolution.
#pragma once

#include "target.hpp"

namespace deploy {

// The left side. Each row is `runs` runs of `depth` values, as a window's rows lie in a picture.
struct Rows {
    const float* values;
    Index stride, count, depth;
    Index runs = 1, run_stride = 0;
};

// Values that are needed next. A product fetches some of them while it multiplies.
struct Upcoming {
    const float* values = nullptr;
    Index count = 0;
};

// target = biases + rows · panel, for a target no wider than a panel.
void multiply_panel(const Rows& rows, const float* panel, const float* biases, const Target& target,
                    Upcoming& upcoming);

// target = biases + rows · weights. `next_rows` are those that the caller will read next.
void multiply(const Rows& rows, const float* matrix, const Target& target, Upcoming next_rows = {});

// Rounds `count` values to bytes. It may write a vector past them.
void quantise(const float* from, Index count, Levels levels, std::uint8_t* to);

inline Levels levels_of(const float* matrix) { return {matrix[0], matrix[1]}; }

// With a matrix of bytes. The rows hold bytes too, and count them by fours.
void multiply_bytes(const Rows& rows, const float* matrix, const Target& target,
                    Upcoming next_rows = {});

// Rows of floats in one run each, with a matrix of either kind.
void multiply(const Rows& rows, const float* matrix, bool of_bytes, const Target& target,
              Upcoming next_rows = {});

// target = its residual + rows · panel, where both hold 16-bit words and count them by twos. The
// target's rows are whole vectors.
void multiply_words(const Rows& rows, const float* panel, const Target& target, Upcoming& upcoming);

}  // namespace deploy
