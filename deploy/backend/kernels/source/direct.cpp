// A dense convolution as one product. Its weights' rows go by window row, column, then channel.
#include <algorithm>

#include "product.hpp"
#include "threads.hpp"

namespace deploy {
namespace {

// So much input stays in the second-level cache while every panel passes over it.
constexpr Index kBlockFloats = 24 * 1024;
constexpr Index kRowGroup = 24;  // a multiple of every height in product.cpp

void run_pointwise(const Direct& layer, const Buffers& buffers) {
    const Index channels = layer.in.channels;
    const Index block = std::max(kBlockFloats / channels / kRowGroup, Index{2}) * kRowGroup;
    const Target target = Target::of(layer, buffers);
    in_shares(layer.in.pixels(), [&](Index first, Index last) {
        const Index step = divide_up(last - first, divide_up(last - first, block));
        for (Index pixel = first; pixel < last; pixel += step) {
            const Index count = std::min(step, last - pixel);
            const float* rows = buffers.input + pixel * channels;
            const Index next = std::min(step, last - pixel - count);
            multiply({rows, channels, count, channels}, buffers.weights, target.from(pixel),
                     {rows + count * channels, next * channels});
        }
    });
}

// `columns` pixels of one row of the input, with zeros where the window leaves the picture.
void copy_padded(const Direct& layer, const float* picture, Index y, Index columns, float* to) {
    const auto [batch, height, width, channels] = layer.in;
    const Index before = std::min(layer.window.left, columns);
    const Index inside = y < 0 || y >= height ? 0 : std::min(width, columns - before);
    to = std::fill_n(to, before * channels, 0.0f);
    if (inside) to = std::copy_n(picture + y * width * channels, inside * channels, to);
    std::fill_n(to, (columns - before - inside) * channels, 0.0f);
}

void run_windowed(const Direct& layer, const Buffers& buffers) {
    const Shape &in = layer.in, &out = layer.out;
    const Window& window = layer.window;
    const Index columns = (out.width - 1) * window.stride + window.size;
    const Index length = columns * in.channels;
    const Target target = Target::of(layer, buffers);
    in_shares(out.batch * out.height, [&](Index first, Index last) {
        float* band = scratch(Scratch::input, window.size * length);
        const Rows rows{band, window.stride * in.channels, out.width, window.size * in.channels,
                        window.size, length};
        for (Index row = first; row < last; ++row) {
            const float* picture =
                buffers.input + row / out.height * in.height * in.width * in.channels;
            const Index top = row % out.height * window.stride - window.top;
            for (Index i = 0; i < window.size; ++i) {
                copy_padded(layer, picture, top + i, columns, band + i * length);
            }
            multiply(rows, buffers.weights, target.from(row * out.width));
        }
    });
}

}  // namespace

bool Direct::is_supported() const { return window.dilation == 1; }

Index Direct::weight_count() const {
    return matrix_size(window.size * window.size * in.channels, out.channels);
}

void Direct::run(const Buffers& buffers) const {
    const bool keeps_pixels = window.size == 1 && window.stride == 1 && !window.top &&
                              !window.left && in.height == out.height && in.width == out.width;
    (keeps_pixels ? run_pointwise : run_windowed)(*this, buffers);
}

}  // namespace deploy
