// A dense convolution as one product. Its weights' rows go by window row, column, then channel.
#include <algorithm>

#include "product.hpp"
#include "threads.hpp"

namespace deploy {
namespace {

// So much input stays in the second-level cache while every panel passes over it.
constexpr Index kBlockFloats = 24 * 1024;
constexpr Index kRowGroup = 24;  // a multiple of both full heights in product.cpp

void run_pointwise(const Direct& layer, const Buffers& buffers) {
    const Index channels = layer.in.channels;
    const Index block = std::max(kBlockFloats / channels / kRowGroup, Index{2}) * kRowGroup;
    const Target target = Target::of(layer, buffers);
    in_stretches(layer.in.pixels(), block, [&](Stretch pixels) {
        const float* rows = buffers.input + pixels.first * channels;
        const Index next = std::min(pixels.count, layer.in.pixels() - pixels.first - pixels.count);
        multiply({rows, channels, pixels.count, channels}, buffers.weights,
                 target.from(pixels.first), {rows + pixels.count * channels, next * channels});
    });
}

// `columns` pixels of one row of the input, with zeros where the window leaves the picture.
void copy_padded(const Direct& layer, const float* picture, Index y, Index columns, float* to) {
    const auto [batch, height, width, channels] = layer.in;
    const Index before = std::min(layer.window.across.before, columns);
    const Index inside = y < 0 || y >= height ? 0 : std::min(width, columns - before);
    to = std::fill_n(to, before * channels, 0.0f);
    if (inside) to = std::copy_n(picture + y * width * channels, inside * channels, to);
    std::fill_n(to, (columns - before - inside) * channels, 0.0f);
}

void run_windowed(const Direct& layer, const Buffers& buffers) {
    const Shape &in = layer.in, &out = layer.out;
    const Slide &down = layer.window.down, &across = layer.window.across;
    const Index columns = (out.width - 1) * across.stride + across.size;
    const Index length = columns * in.channels;
    const Target target = Target::of(layer, buffers);
    in_stretches(out.batch * out.height, 2, [&](Stretch stretch) {
        float* band = scratch(Scratch::input, down.size * length);
        const Rows rows{band,      across.stride * in.channels,
                        out.width, across.size * in.channels,
                        down.size, length};
        for (Index row = stretch.first; row < stretch.first + stretch.count; ++row) {
            const float* picture =
                buffers.input + row / out.height * in.height * in.width * in.channels;
            const Index top = row % out.height * down.stride - down.before;
            for (Index i = 0; i < down.size; ++i) {
                copy_padded(layer, picture, top + i, columns, band + i * length);
            }
            multiply(rows, buffers.weights, target.from(row * out.width));
        }
    });
}

}  // namespace

bool Direct::is_supported() const {
    return window.down.dilation == 1 && window.across.dilation == 1;
}

Index Direct::weight_count() const {
    return matrix_size(window.down.size * window.across.size * in.channels, out.channels);
}

void Direct::run(const Buffers& buffers) const {
    const auto keeps = [](const Slide& x) {
        return x.size == 1 && x.stride == 1 && !x.before && !x.after;
    };
    (keeps(window.down) && keeps(window.across) ? run_pointwise : run_windowed)(*this, buffers);
}

}  // namespace deploy
