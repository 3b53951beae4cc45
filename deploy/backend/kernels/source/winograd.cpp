// Minimal filtering on a block of tiles at a time: transform their inputs, multiply at each
// position of the tile, and transform back, all within the caches.
//
// Prepared weights' rows go by kind, then channel. Others go by channel, then window.
#include <algorithm>

#include "product.hpp"
#include "threads.hpp"
#include "transforms.hpp"

namespace deploy {
namespace {

// Channels whose weights are transformed at a time.
constexpr Index kChunk = 64;

// An odd number of cache lines, so that a tile's positions do not compete for one set of them.
constexpr Index spread(Index count) { return (divide_up(count, kLineFloats) | 1) * kLineFloats; }

// Tiles along one axis. With dilation, each takes every so-manieth pixel.
struct Axis {
    Index tile, dilation, tiles;

    Axis(Index outputs, Index tile, Index dilation)
        : tile(tile), dilation(dilation), tiles(divide_up(outputs, tile * dilation) * dilation) {}

    Index first_output(Index i) const { return i % dilation + i / dilation * tile * dilation; }
};

// Transformed inputs, as [chunk of channels][position][tile][channel].
struct Block {
    Index first, tiles, chunk, position_stride;
    float* values;
};

template <class Scheme>
class Filtering {
    static constexpr int span = Scheme::span, kinds = Scheme::kinds, tile = Scheme::tile;
    static constexpr int positions = span * span;

   public:
    Filtering(const Winograd& layer, const Buffers& buffers)
        : layer_(layer),
          buffers_(buffers),
          down_(layer.out.height, tile, layer.window.dilation),
          across_(layer.out.width, tile, layer.window.dilation) {}

    void run() const {
        const Index tiles = layer_.out.batch * down_.tiles * across_.tiles;
        const Index panels = divide_up(layer_.out.channels, kPanel), threads = thread_count();
        Index blocks = divide_up(tiles, layer_.block);
        if (blocks >= threads || panels < threads) {
            blocks = std::min(divide_up(blocks, threads) * threads, tiles);
            return in_turns(blocks, [&](Index i) {
                const Block block = new_block(Scratch::input, tiles, blocks, i);
                transform_inputs(block, 0, block.tiles);
                for (Index panel = 0; panel < panels; ++panel) run_panel(block, panel * kPanel);
            });
        }
        // Too few blocks to go round, so the threads share the filters of each.
        for (Index i = 0; i < blocks; ++i) {
            const Block block = new_block(Scratch::shared_input, tiles, blocks, i);
            in_shares(block.tiles, [&](Index from, Index to) { transform_inputs(block, from, to); });
            in_turns(panels, [&](Index panel) { run_panel(block, panel * kPanel); });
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
        const Index chunk = layer_.is_prepared ? padded(layer_.in.channels) : kChunk;
        const Index stride = spread(count * chunk), chunks = divide_up(layer_.in.channels, chunk);
        return {first, count, chunk, stride, scratch(kind, chunks * positions * stride)};
    }

    void transform_inputs(const Block& block, Index first, Index last) const {
        const Shape& in = layer_.in;
        const Window& window = layer_.window;
        const float* outside = zeros(in.channels);
        const Index stride = block.position_stride;
        for (Index number = first; number < last; ++number) {
            const Place place = place_of(block.first + number);
            const float* pixels[span][span];
            for (int i = 0; i < span; ++i) {
                const Index y = place.y * window.stride - window.top + i * window.dilation;
                for (int j = 0; j < span; ++j) {
                    const Index x = place.x * window.stride - window.left + j * window.dilation;
                    const Index pixel = (place.picture * in.height + y) * in.width + x;
                    const bool is_inside = y >= 0 && y < in.height && x >= 0 && x < in.width;
                    pixels[i][j] = is_inside ? buffers_.input + pixel * in.channels : outside;
                }
            }
            for (Index channel = 0; channel < in.channels; channel += kLanes) {
                const Lanes lanes(in.channels - channel);
                float* to = block.values + channel / block.chunk * positions * stride +
                            number * block.chunk + channel % block.chunk;
                along_both_axes<span, span, Scheme::inputs>(
                    [&](int i, int j) { return lanes.load(pixels[i][j] + channel); },
                    [&](int i, int j, Vector x) { store(to + (i * span + j) * stride, x); });
            }
        }
    }

    // One row of kinds, as [kind][channel][filter]. So few stay in the cache until they are used.
    static void transform_weights(const float* from, int row, Index channels, Index width,
                                  float* to, Index kind_stride) {
        Vector down[3];
        for (int i = 0; i < 3; ++i) {
            Vector unit[3] = {}, column[kinds];
            unit[i] = splat(1);
            Scheme::weights(unit, column);
            down[i] = column[row];
        }
        for (Index channel = 0; channel < channels; ++channel, from += 9 * width, to += width) {
            for (Index lane = 0; lane < width; lane += kLanes) {
                Vector across[3], transformed[kinds];
                UNROLLED for (int j = 0; j < 3; ++j) {
                    across[j] = empty_sum();
                    UNROLLED for (int i = 0; i < 3; ++i) {
                        across[j] += down[i] * load(from + (i * 3 + j) * width + lane);
                    }
                }
                Scheme::weights(across, transformed);
                UNROLLED for (int j = 0; j < kinds; ++j) store(to + j * kind_stride + lane, transformed[j]);
            }
        }
    }

    void run_panel(const Block& block, Index filter) const {
        const Index channels = layer_.in.channels, filters = padded(layer_.out.channels);
        const Index width = std::min(kPanel, filters - filter);
        const Index taps = layer_.is_prepared ? kinds * kinds : 9;
        const Index sums_stride = spread(block.tiles * width);
        float* sums = scratch(Scratch::sums, positions * sums_stride);
        const float* nothing = zeros(kPanel);

        for (Index channel = 0; channel < channels; channel += block.chunk) {
            const Index depth = std::min(block.chunk, channels - channel);
            const float* weights =
                buffers_.weights + filters + (filter * channels + channel * width) * taps;
            const float* inputs = block.values + channel / block.chunk * positions * block.position_stride;
            const Index kind_stride = layer_.is_prepared ? depth * width : spread(depth * width);
            float* transformed = layer_.is_prepared ? nullptr : scratch(Scratch::weights, kinds * kind_stride);
            Upcoming upcoming = after(weights, taps * depth * width);
            for (int position = 0; position < positions; ++position) {
                const int row = position / span, column = position % span;
                if (transformed && !column && row < kinds) {
                    transform_weights(weights, row, depth, width, transformed, kind_stride);
                }
                const float* panel = transformed ? transformed : weights + std::min(row, kinds - 1) * kinds * kind_stride;
                panel += std::min(column, kinds - 1) * kind_stride;
                if (layer_.is_prepared) upcoming = after(panel, kind_stride);
                float* to = sums + position * sums_stride;
                multiply_panel({inputs + position * block.position_stride, block.chunk, block.tiles, depth},
                               panel, channel ? Start{to, width} : Start{nothing, 0},
                               {to, width, width}, upcoming);
            }
        }
        transform_outputs(block, filter, width, sums, sums_stride);
    }

    // As many weights again, or what is left of them.
    Upcoming after(const float* weights, Index count) const {
        const Index left = buffers_.weights + weight_count_ - (weights + count);
        return {weights + count, std::min(count, left)};
    }

    void transform_outputs(const Block& block, Index filter, Index width, const float* sums,
                           Index sums_stride) const {
        const Target target = Target::of(layer_, buffers_).panel(filter);
        for (Index number = 0; number < block.tiles; ++number, sums += width) {
            if (number + 1 < block.tiles) {
                for_rows_of(block.first + number + 1, target,
                            [](int, const Target& row, Index count) { row.fetch(count); });
            }
            alignas(Vector) float outputs[tile][tile * kPanel];
            for (Index lane = 0; lane < width; lane += kLanes) {
                const Vector bias = load(buffers_.weights + filter + lane);
                along_both_axes<span, tile, Scheme::outputs>(
                    [&](int i, int j) { return load(sums + (i * span + j) * sums_stride + lane); },
                    [&](int i, int j, Vector x) { store(outputs[i] + j * kPanel + lane, x + bias); });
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
        const Index step = layer_.window.dilation;
        const auto [picture, top, x] = place_of(number);
        const Index count = std::min<Index>(tile, divide_up(out.width - x, step));
        for (int i = 0; i < tile && top + i * step < out.height && x < out.width; ++i) {
            Target row = target.from((picture * out.height + top + i * step) * out.width + x);
            row.stride *= step;
            visit(i, row, count);
        }
    }

    const Winograd& layer_;
    const Buffers& buffers_;
    const Axis down_, across_;
    const Index weight_count_ = layer_.weight_count();
};

constexpr int kLeastTile = 4, kTileSizes = 3;

}  // namespace

bool Winograd::is_supported() const {
    const bool is_strided = window.stride == 2 && window.dilation == 1;
    return window.size == 3 && (window.stride == 1 || is_strided) && tile >= kLeastTile &&
           tile < kLeastTile + kTileSizes && block >= 1;
}

Index Winograd::weight_count() const {
    return matrix_size((is_prepared ? (tile + 2) * (tile + 2) : 9) * in.channels, out.channels);
}

void Winograd::run(const Buffers& buffers) const {
    unrolled<kTileSizes>([&](auto i) {
        if (tile != kLeastTile + i) return;
        if (window.stride == 1) return Filtering<Scheme<kLeastTile + i, 1>>(*this, buffers).run();
        Filtering<Scheme<kLeastTile + i, 2>>(*this, buffers).run();
    });
}

}  // namespace deploy
