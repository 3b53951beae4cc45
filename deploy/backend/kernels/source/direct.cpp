// A dense convolution as one product. Its weights' rows go by window row, column, then channel.
#include <algorithm>

#include "product.hpp"
#include "threads.hpp"

namespace deploy {
namespace {

// So much input stays in the second-level cache while every panel passes over it.
constexpr Index kBlockFloats = 24 * 1024;
constexpr Index kRowGroup = 24;  // a multiple of both full heights in product.cpp

Index block_of(Index channels) {
    return std::max(kBlockFloats / channels / kRowGroup, Index{2}) * kRowGroup;
}

// `use(rows, next_rows, target)` gets a block of pixels at a time.
template <class Use>
void in_blocks(const Layer& layer, const Buffers& buffers, Index block, Use use) {
    const Index channels = layer.in.channels;
    const Target target = Target::of(layer, buffers);
    in_stretches(layer.in.pixels(), block, [&](Stretch pixels) {
        const float* rows = buffers.input + pixels.first * channels;
        const Index next = std::min(pixels.count, layer.in.pixels() - pixels.first - pixels.count);
        use(Rows{rows, channels, pixels.count, channels},
            Upcoming{rows + pixels.count * channels, next * channels}, target.from(pixels.first));
    });
}

void run_pointwise(const Direct& layer, const Buffers& buffers) {
    in_blocks(layer, buffers, block_of(layer.in.channels),
              [&](const Rows& rows, Upcoming next, const Target& target) {
                  multiply(rows, buffers.weights, layer.of_bytes, target, next);
              });
}

// `columns` pixels of one row of the input, with zeros where the window leaves the picture.
void copy_padded(const Direct& layer, const Buffers& buffers, const float* picture, Index y,
                 Index columns, float* to) {
    const auto [batch, height, width, channels] = layer.in;
    const Index before = std::min(layer.window.across.before, columns);
    const Index inside = y < 0 || y >= height ? 0 : std::min(width, columns - before);
    const Index start = before * channels, count = inside * channels,
                rest = columns * channels - start - count;
    const float* from = inside ? picture + y * width * channels : picture;
    if (!layer.of_bytes)
        return void(
            std::fill_n(std::copy_n(from, count, std::fill_n(to, start, 0.0f)), rest, 0.0f));
    const Levels levels = levels_of(buffers.weights);
    const auto zero = std::uint8_t(std::min(std::max(0.0f, levels.zero), 255.0f));
    std::uint8_t* bytes = std::fill_n(reinterpret_cast<std::uint8_t*>(to), start, zero);
    quantise(from, count, levels, bytes);
    std::fill_n(bytes + count, rest, zero);
}

void run_windowed(const Direct& layer, const Buffers& buffers) {
    const Shape &in = layer.in, &out = layer.out;
    const Slide &down = layer.window.down, &across = layer.window.across;
    const Index columns = (out.width - 1) * across.stride + across.size;
    const Index pixel = layer.of_bytes ? in.channels / 4 : in.channels, length = columns * pixel;
    const Target target = Target::of(layer, buffers);
    in_stretches(out.batch * out.height, 2, [&](Stretch stretch) {
        float* band = scratch(Scratch::input, down.size * length + kLanes);
        const Rows rows{band,  across.stride * pixel, out.width, across.size * pixel, down.size,
                        length};
        for (Index row = stretch.first; row < stretch.first + stretch.count; ++row) {
            const float* picture =
                buffers.input + row / out.height * in.height * in.width * in.channels;
            const Index top = row % out.height * down.stride - down.before;
            for (Index i = 0; i < down.size; ++i) {
                copy_padded(layer, buffers, picture, top + i, columns, band + i * length);
            }
            const Target part = target.from(row * out.width);
            layer.of_bytes ? multiply_bytes(rows, buffers.weights, part)
                           : multiply(rows, buffers.weights, part);
        }
    });
}

bool keeps_pixels(const Window& window) {
    const auto keeps = [](const Slide& x) {
        return x.size == 1 && x.stride == 1 && !x.before && !x.after;
    };
    return keeps(window.down) && keeps(window.across);
}

}  // namespace

bool Direct::is_supported() const {
    const bool has_whole_pixels = !of_bytes || in.channels % 4 == 0 || keeps_pixels(window);
    return window.down.dilation == 1 && window.across.dilation == 1 && has_whole_pixels;
}

Index Direct::weight_count() const {
    return matrix_size(window.down.size * window.across.size * in.channels, out.channels, of_bytes);
}

void Direct::run(const Buffers& buffers) const {
    (keeps_pixels(window) ? run_pointwise : run_windowed)(*this, buffers);
}

bool Perceptron::is_supported() const { return keeps_pixels(window); }

Index Perceptron::weight_count() const {
    return matrix_size(in.channels, expanded, expands_bytes) +
           matrix_size(expanded, out.channels, of_bytes);
}

void Perceptron::run(const Buffers& buffers) const {
    const float* second = buffers.weights + matrix_size(in.channels, expanded, expands_bytes);
    const Index width = padded(expanded);
    in_blocks(*this, buffers, block_of(in.channels + width),
              [&](const Rows& rows, Upcoming next, const Target& target) {
                  float* wide = scratch(Scratch::sums, rows.count * width);
                  multiply(rows, buffers.weights, expands_bytes,
                           {wide, width, width, after_expanding});
                  multiply({wide, width, rows.count, expanded}, second, of_bytes, target, next);
              });
}

}  // namespace deploy
