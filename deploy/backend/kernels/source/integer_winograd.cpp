// Minimal filtering on integers: tiles of 4, at the points 0, ±1 and ±2. With every fraction moved
// into the last transform, a byte and a 7-bit weight stay within a word, so nothing is rounded.
// Each channel is paired with the one a vector further on.
#include "filtering.hpp"
#include "integers.hpp"

namespace deploy {
namespace {

constexpr Index kChunk = 64;  // pairs of channels. The rewrite checks that their sums fit

INLINE inline void inputs(const Words* x, Words* to) {
    const Words even = x[4] - x[2] * 4, odd = x[3] - x[1] * 4;
    const Words far = x[4] - x[2], near = x[3] - x[1];
    to[0] = (x[0] - x[2]) * 4 + far;
    to[1] = even + odd;
    to[2] = even - odd;
    to[3] = far + near * 2;
    to[4] = far - near * 2;
    to[5] = x[5] - x[3] - near * 4;
}

template <int Row>
INLINE inline Words weight(Words a, Words b, Words c) {
    if (Row == 0 || Row == 5) return Row ? c : a;
    const Words even = Row <= 2 ? a + c : a + c * 4, odd = Row <= 2 ? b : b * 2;
    return Row % 2 ? even + odd : even - odd;
}

// 24 times the outputs.
INLINE inline void outputs(const Vector* x, Vector* to) {
    const Vector near_sum = x[1] + x[2], near = x[1] - x[2], far_sum = x[3] + x[4],
                 far = x[3] - x[4];
    to[0] = x[0] * 6 + (far_sum - near_sum * 4);
    to[1] = (far - near * 2) * 2;
    to[2] = (far_sum - near_sum) * 4;
    to[3] = x[5] * 24 + (far * 2 - near) * 4;
}

Index pairs_of(Index channels) { return divide_up(channels, 2 * kLanes) * kLanes; }

struct OnWords {
    static constexpr int span = 6, tile = 4, taps = 9;

    const IntegerWinograd& layer;
    const float* weights;

    Index depth() const { return pairs_of(layer.in.channels); }
    Index chunk() const { return std::min(depth(), kChunk); }

    INLINE void transform_inputs(const float* const (&pixels)[span][span], Index pair, float* to,
                                 Index stride) const {
        const Index channel = 2 * pair, left = layer.in.channels - channel;
        const float scale = levels_of(weights).scale, zero = levels_of(weights).zero;
        const Vector least = splat(-zero / scale), most = splat((255 - zero) / scale),
                     factor = splat(scale);
        // Adding this leaves the nearest integer in the lowest bits.
        const auto level = [&](Vector x) {
            return Integers(at_most(at_least(x, least), most) * factor + 0x1.8p23f);
        };
        const auto transform = [&](auto read) INLINE {
            along_both_axes<span, span, inputs>(
                [&](int i, int j) {
                    const float* at = pixels[i][j] + channel;
                    return Words((level(read(at, 0)) & 0xFFFF) | level(read(at, kLanes)) << 16);
                },
                [&](int i, int j, Words x) { store(to + (i * span + j) * stride, Vector(x)); });
        };
        if (left >= 2 * kLanes)
            return transform([](const float* at, Index i) { return load(at + i); });
        transform([&](const float* at, Index i) {
            return i < left ? Lanes(left - i).load(at + i) : splat(0);
        });
    }

    // Weights are transformed a row of positions at a time, so that they stay in the cache.
    void multiply_chunk(const Block& block, Index pair, const Sums& sums) const {
        const Index width = sums.width, count = std::min(block.chunk, depth() - pair);
        const Index size = taps * count * width / 2, stride = spread(count * width);
        const float* stored = weights + kLineFloats + 2 * padded(layer.out.channels) +
                              (sums.filter * depth() + pair * width) * taps / 2;
        Upcoming upcoming{stored + size, size};
        float* panels = scratch(Scratch::weights, span * stride);
        const float* values = block.chunk_at(pair, span * span);
        float* to = sums.values;
        unrolled<span>([&](auto row) {
            transform_weights<row>(reinterpret_cast<const std::int8_t*>(stored), count, width,
                                   panels, stride);
            for (int column = 0; column < span;
                 ++column, values += block.stride, to += sums.stride) {
                const Target target{to, width, width, {}, pair ? to : nullptr};
                multiply_words({values, block.chunk, block.tiles, count}, panels + column * stride,
                               target, upcoming);
            }
        });
    }

    template <int Row>
    static void transform_weights(const std::int8_t* from, Index count, Index width, float* to,
                                  Index stride) {
        for (Index pair = 0; pair < count; ++pair, from += 2 * taps * width, to += width) {
            for (Index lane = 0; lane < width; lane += kLanes) {
                const auto tap = [&](int i) { return widened(from + 2 * (i * width + lane)); };
                const auto down = [&](int j) {
                    return weight<Row>(tap(j), tap(3 + j), tap(6 + j));
                };
                const Words a = down(0), b = down(1), c = down(2);
                unrolled<span>([&](auto j) INLINE {
                    store(to + j * stride + lane, Vector(weight<j>(a, b, c)));
                });
            }
        }
    }

    template <class Write>
    INLINE void transform_outputs(const float* from, Index stride, Index filter,
                                  Write write) const {
        const float* biases = weights + kLineFloats + filter;
        const Vector bias = load(biases),
                     scale = load(biases + padded(layer.out.channels)) * (1.0f / (24 * 24));
        along_both_axes<span, tile, outputs>(
            [&](int i, int j) { return load(from + (i * span + j) * stride); },
            [&](int i, int j, Vector x) { write(i, j, x * scale + bias); });
    }
};

}  // namespace

bool IntegerWinograd::is_supported() const {
    const auto fits = [](const Slide& x) { return x.size == 3 && x.stride == 1; };
    return fits(window.down) && fits(window.across) &&
           window.down.dilation == window.across.dilation;
}

Index IntegerWinograd::weight_count() const {
    return kLineFloats + 2 * padded(out.channels) +
           OnWords::taps * pairs_of(in.channels) * padded(out.channels) / 2;
}

void IntegerWinograd::run(const Buffers& buffers) const {
    Filtering(*this, block, buffers, OnWords{*this, buffers.weights}).run();
}

}  // namespace deploy
