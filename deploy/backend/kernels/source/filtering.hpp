// Minimal filtering on a block of tiles at a time: transform their inputs, multiply at each
// position of the tile, and transform back, all within the caches.
#pragma once

#include <algorithm>

#include "product.hpp"
#include "threads.hpp"
#include "transforms.hpp"

namespace deploy {

// An odd number of cache lines, so that a tile's positions do not compete for one set of them.
constexpr Index spread(Index count) { return (divide_up(count, kLineFloats) | 1) * kLineFloats; }

// Tiles along one axis. With dilation, neighbouring tiles interleave.
struct Axis {
    Index reach, phases, tiles;

    Axis(Index outputs, Index tile, Index dilation)
        : reach(tile * dilation),
          phases(std::min(dilation, outputs)),
          tiles(divide_up(outputs, reach) * phases) {}

    Index first_output(Index i) const { return i % phases + i / phases * reach; }
};

// Transformed inputs, as [chunk of channels][position][tile][channel]. Words count by twos.
struct Block {
    Index first, tiles, chunk;
    Index stride;  // between positions
    float* values;

    float* chunk_at(Index channel, Index positions) const {
        return values + channel / chunk * positions * stride;
    }
};

// A block's products with one panel, as [position][tile][filter].
struct Sums {
    Index filter, width;
    Index stride;  // between positions
    float* values;
};

// `Arithmetic` transforms one tile's inputs, multiplies a chunk of channels with a panel, and
// transforms one vector of a tile's sums back.
template <class Arithmetic>
class Filtering {
    static constexpr int span = Arithmetic::span, tile = Arithmetic::tile;
    static constexpr int positions = span * span;

   public:
    Filtering(const Layer& layer, Index block, const Buffers& buffers, Arithmetic arithmetic)
        : layer_(layer),
          block_(block),
          arithmetic_(arithmetic),
          buffers_(buffers),
          down_(layer.out.height, tile, layer.window.down.dilation),
          across_(layer.out.width, tile, layer.window.across.dilation) {}

    void run() const {
        const Index tiles = layer_.out.batch * down_.tiles * across_.tiles;
        const Index panels = divide_up(layer_.out.channels, kPanel), threads = thread_count();
        Index blocks = divide_up(tiles, block_);
        if (blocks >= threads || panels < threads) {
            blocks = std::min(divide_up(blocks, threads) * threads, tiles);
            return in_stretches(blocks, 1, [&](Stretch one) {
                const Block block = new_block(Scratch::input, tiles, blocks, one.first);
                transform_inputs(block, {0, block.tiles});
                for (Index panel = 0; panel < panels; ++panel) run_panel(block, panel * kPanel);
            });
        }
        // Too few blocks to go round, so the threads share the filters of each.
        for (Index i = 0; i < blocks; ++i) {
            const Block block = new_block(Scratch::shared_input, tiles, blocks, i);
            in_stretches(block.tiles, 4, [&](Stretch some) { transform_inputs(block, some); });
            in_stretches(panels, 1, [&](Stretch one) { run_panel(block, one.first * kPanel); });
        }
    }

   private:
    struct Place {
        Index picture, y, x;  // of a tile's first output
    };

    Place place_of(Index number) const {
        const Index row = number / across_.tiles;
        return {row / down_.tiles, down_.first_output(row % down_.tiles),
                across_.first_output(number % across_.tiles)};
    }

    Block new_block(Scratch kind, Index tiles, Index blocks, Index i) const {
        const Index first = tiles * i / blocks, count = tiles * (i + 1) / blocks - first;
        const Index chunk = arithmetic_.chunk();
        const Index stride = spread(count * chunk), chunks = divide_up(arithmetic_.depth(), chunk);
        return {first, count, chunk, stride, scratch(kind, chunks * positions * stride)};
    }

    void transform_inputs(const Block& block, Stretch tiles) const {
        const Shape& in = layer_.in;
        const Slide &down = layer_.window.down, &across = layer_.window.across;
        const float* outside = zeros(in.channels);
        for (Index number = tiles.first; number < tiles.first + tiles.count; ++number) {
            const Place place = place_of(block.first + number);
            const float* pixels[span][span];
            for (int i = 0; i < span; ++i) {
                const Index y = place.y * down.stride - down.before + i * down.dilation;
                for (int j = 0; j < span; ++j) {
                    const Index x = place.x * across.stride - across.before + j * across.dilation;
                    const Index pixel = (place.picture * in.height + y) * in.width + x;
                    const bool is_inside = y >= 0 && y < in.height && x >= 0 && x < in.width;
                    pixels[i][j] = is_inside ? buffers_.input + pixel * in.channels : outside;
                }
            }
            for (Index at = 0; at < arithmetic_.depth(); at += kLanes) {
                float* to = block.chunk_at(at, positions) + number * block.chunk + at % block.chunk;
                arithmetic_.transform_inputs(pixels, at, to, block.stride);
            }
        }
    }

    void run_panel(const Block& block, Index filter) const {
        const Index width = std::min(kPanel, padded(layer_.out.channels) - filter);
        const Index stride = spread(block.tiles * width);
        const Sums sums{filter, width, stride, scratch(Scratch::sums, positions * stride)};
        for (Index at = 0; at < arithmetic_.depth(); at += block.chunk)
            arithmetic_.multiply_chunk(block, at, sums);
        transform_outputs(block, sums);
    }

    void transform_outputs(const Block& block, const Sums sums) const {
        const Target target = Target::of(layer_, buffers_).panel(sums.filter);
        for (Index number = 0; number < block.tiles; ++number) {
            if (number + 1 < block.tiles) {
                for_rows_of(block.first + number + 1, target,
                            [](int, const Target& row, Index count) { row.fetch(count); });
            }
            alignas(Vector) float outputs[tile][tile * kPanel];
            for (Index lane = 0; lane < sums.width; lane += kLanes) {
                const float* from = sums.values + number * sums.width + lane;
                arithmetic_.transform_outputs(
                    from, sums.stride, sums.filter + lane,
                    [&](int i, int j, Vector x) { store(outputs[i] + j * kPanel + lane, x); });
            }
            for_rows_of(block.first + number, target, [&](int i, const Target& row, Index count) {
                row.finish(outputs[i], kPanel, count);
            });
        }
    }

    // Calls `visit(i, where, pixels)` for each row of a tile's outputs that lies in the picture.
    template <class Visit>
    void for_rows_of(Index number, const Target& target, Visit visit) const {
        const Shape& out = layer_.out;
        const Index step = layer_.window.down.dilation;
        const auto [picture, top, x] = place_of(number);
        const Index count = std::min<Index>(tile, divide_up(out.width - x, step));
        for (int i = 0; i < tile && top + i * step < out.height && x < out.width; ++i) {
            Target row = target.from((picture * out.height + top + i * step) * out.width + x);
            row.stride *= step;
            visit(i, row, count);
        }
    }

    const Layer& layer_;
    const Index block_;
    const Arithmetic arithmetic_;
    const Buffers& buffers_;
    const Axis down_, across_;
};

}  // namespace deploy
