// The product of two computed tensors. The right one is packed as weights are, while it runs.
#include <algorithm>

#include "product.hpp"
#include "threads.hpp"

namespace deploy {
namespace {

constexpr Index kRowsAtOnce = 240;  // that share one packing

// With biases of 0. A value is at `from[k * down + column * across]`.
void pack(const float* from, Index depth, Index columns, Index down, Index across, float* to) {
    to = std::fill_n(to, padded(columns), 0.0f);
    for (Index first = 0; first < columns; first += kPanel) {
        const Index count = std::min(kPanel, columns - first);
        for (Index k = 0; k < depth; ++k) {
            for (Index j = 0; j < count; ++j) *to++ = from[k * down + (first + j) * across];
            to = std::fill_n(to, padded(count) - count, 0.0f);
        }
    }
}

}  // namespace

void MatMul::run(const float* left, const float* right, float* output) const {
    const Index rows = in.width, depth = in.channels, columns = out.channels;
    const Index blocks = divide_up(rows, kRowsAtOnce);
    in_stretches(in.batch * in.height * blocks, 1, [&](Stretch stretch) {
        const Index matrix = stretch.first / blocks, block = stretch.first % blocks;
        const Index first = rows * block / blocks, count = rows * (block + 1) / blocks - first;
        float* packed = scratch(Scratch::weights, matrix_size(depth, columns));
        pack(right + matrix * depth * columns, depth, columns, is_transposed ? 1 : columns,
             is_transposed ? depth : 1, packed);
        const Index row = matrix * rows + first;
        multiply({left + row * depth, depth, count, depth}, packed,
                 {output + row * columns, columns, columns});
    });
}

}  // namespace deploy
