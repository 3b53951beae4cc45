// Minimal filtering on floats.
#include "winograd_weights.hpp"

namespace deploy {
namespace {

// Channels whose weights are transformed at a time.
constexpr Index kChunk = 64;

template <class Scheme>
struct OnFloats {
    static constexpr int span = Scheme::span, tile = Scheme::tile;

    const Winograd& layer;
    const float* weights;

    Index depth() const { return layer.in.channels; }
    Index chunk() const { return layer.is_prepared ? padded(depth()) : kChunk; }

    INLINE void transform_inputs(const float* const (&pixels)[span][span], Index channel, float* to,
                                 Index stride) const {
        const Lanes lanes(depth() - channel);
        along_both_axes<span, span, Scheme::inputs>(
            [&](int i, int j) { return lanes.load(pixels[i][j] + channel); },
            [&](int i, int j, Vector x) { store(to + (i * span + j) * stride, x); });
    }

    void multiply_chunk(const Block& block, Index channel, const Sums& sums) const {
        layer.is_prepared ? multiply_with<PreparedWeights<Scheme>>(block, channel, sums)
                          : multiply_with<RawWeights<Scheme>>(block, channel, sums);
    }

    template <class Weights>
    void multiply_with(const Block& block, Index channel, const Sums& sums) const {
        const Index width = sums.width, count = std::min(block.chunk, depth() - channel);
        const Index before = (sums.filter * depth() + channel * width) * Weights::taps;
        Weights panels({weights + padded(layer.out.channels) + before, count, width});
        const float* nothing = zeros(kPanel);
        const float* inputs = block.chunk_at(channel, span * span);
        float* to = sums.values;
        for (int i = 0; i < span * span; ++i, inputs += block.stride, to += sums.stride) {
            const float* panel = panels.at(i / span, i % span);
            // Each chunk is summed apart and then added, which rounds less than one long sum.
            const Target target{to, width, width, {}, channel ? to : nullptr};
            multiply_panel({inputs, block.chunk, block.tiles, count}, panel, nothing, target,
                           panels.upcoming);
        }
    }

    template <class Write>
    INLINE void transform_outputs(const float* from, Index stride, Index filter,
                                  Write write) const {
        const Vector bias = load(weights + filter);
        along_both_axes<span, tile, Scheme::outputs>(
            [&](int i, int j) { return load(from + (i * span + j) * stride); },
            [&](int i, int j, Vector x) { write(i, j, x + bias); });
    }
};

template <int Tile, int Stride>
void filter(const Winograd& layer, const Buffers& buffers) {
    Filtering(layer, layer.block, buffers, OnFloats<Scheme<Tile, Stride>>{layer, buffers.weights})
        .run();
}

constexpr int kLeastTile = 4, kTileSizes = 3;

}  // namespace

bool Winograd::is_supported() const {
    const Slide &down = window.down, &across = window.across;
    const bool is_square = down.size == across.size && down.stride == across.stride &&
                           down.dilation == across.dilation;
    const bool is_strided = down.stride == 2 && down.dilation == 1;
    return is_square && down.size == 3 && (down.stride == 1 || is_strided) && tile >= kLeastTile &&
           tile < kLeastTile + kTileSizes && block >= 1;
}

Index Winograd::weight_count() const {
    return matrix_size((is_prepared ? (tile + 2) * (tile + 2) : 9) * in.channels, out.channels);
}

void Winograd::run(const Buffers& buffers) const {
    unrolled<kTileSizes>([&](auto i) {
        if (tile != kLeastTile + i) return;
        (window.down.stride == 1 ? filter<kLeastTile + i, 1> : filter<kLeastTile + i, 2>)(*this,
                                                                                          buffers);
    });
}

}  // namespace deploy
