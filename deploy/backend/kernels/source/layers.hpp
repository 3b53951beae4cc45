// What the operators ask of the kernels. Tensors are f32 and channels last.
#pragma once

#include <algorithm>
#include <cstdint>

namespace deploy {

using Index = std::int64_t;

#if defined(__AVX512F__)
constexpr Index kLanes = 16, kPanelVectors = 4;
#elif defined(__AVX2__) && defined(__FMA__)
constexpr Index kLanes = 8, kPanelVectors = 2;
#else
#error "The kernels need AVX2 with FMA, or AVX-512."
#endif

// A matrix of weights is stored as panels of this many filters, one after another. The last may be
// narrower, but is padded to whole vectors. packing.py writes them.
constexpr Index kPanel = kLanes * kPanelVectors;

constexpr Index kLargestWindow = 15;

constexpr Index kLineFloats = 16;  // in a line of the cache

constexpr Index divide_up(Index count, Index step) { return (count + step - 1) / step; }
constexpr Index padded(Index count) { return divide_up(count, kLanes) * kLanes; }

// A row of biases, and then the panels.
constexpr Index matrix_size(Index depth, Index filters) { return (1 + depth) * padded(filters); }

// How an input is rounded to a byte: x * scale + zero, from 0 to 255.
struct Levels {
    float scale, zero;
};

// A matrix of 7-bit integers starts with its input's Levels, in a line of their own. Then come a
// row of biases, a row of scales, and the panels, in which each filter's weights go by fours.
constexpr Index matrix_size(Index depth, Index filters, bool of_bytes) {
    return of_bytes ? kLineFloats + (2 + divide_up(depth, 4)) * padded(filters)
                    : matrix_size(depth, filters);
}

struct Activation {
    enum class Kind { none, relu, clamp, leaky, hard_swish, swish, gelu };
    Kind kind = Kind::none;
    float low = 0, high = 0;     // of clamp
    float slope = 0;             // of leaky, from 0 to 1
    float scale = 1, shift = 0;  // after relu or hard_swish
};

struct Shape {
    Index batch = 0, height = 0, width = 0, channels = 0;

    Index pixels() const { return batch * height * width; }
};

// A window along one axis, and the padding at both ends.
struct Slide {
    Index size = 1, stride = 1, dilation = 1, before = 0, after = 0;

    Index reach() const { return (size - 1) * dilation + 1; }
};

struct Window {
    Slide down, across;
    bool pads_itself = false;  // as ONNX's SAME_UPPER, whose padding follows the input's size
};

// Every convolution gives after_residual(activation(convolution) + residual).
struct Layer {
    Shape in, out;
    Window window;
    Activation activation, after_residual;
    // Whether its last matrix holds bytes, and the one before its last layers, if it has such.
    bool of_bytes = false, expands_bytes = false;
};

struct Buffers {
    const float* input;
    const float* weights;
    const float* residual;  // shaped as the output, or null
    float* output;
};

// Any dense convolution that is not dilated, as a matrix product.
struct Direct : Layer {
    bool is_supported() const;
    Index weight_count() const;
    void run(const Buffers& buffers) const;
};

// A dense 3×3 convolution of stride 1 or 2, by minimal filtering.
struct Winograd : Layer {
    Index tile = 0;           // outputs along each side
    Index block = 0;          // tiles that share one pass over the weights
    bool is_prepared = true;  // the weights are transformed already, and not as they are used

    bool is_supported() const;
    Index weight_count() const;
    void run(const Buffers& buffers) const;
};

// The same at stride 1, exactly, on an input that is rounded to bytes and on 7-bit weights. Those
// follow the Levels, the biases and the scales, as [panel][pair of channels][window][filter][2].
struct IntegerWinograd : Layer {
    Index block = 0;

    bool is_supported() const;
    Index weight_count() const;
    void run(const Buffers& buffers) const;
};

// A depthwise convolution, with a 1×1 convolution before it, after it, or both.
struct Separable : Layer {
    Index expanded = 0;  // filters of the one before, or 0 without it
    bool projects = false;
    Index band_pixels = 0;  // of output that pass through all three at a time, in whole rows
    Activation after_expanding, before_projecting;

    Index depthwise_channels() const { return expanded ? expanded : in.channels; }
    Index band() const { return std::min(divide_up(band_pixels, out.width), out.height); }
    bool is_supported() const;
    Index weight_count() const;
    void run(const Buffers& buffers) const;
};

// Two 1×1 convolutions, a few pixels at a time. Their matrices follow each other.
struct Perceptron : Layer {
    Index expanded = 0;  // filters of the first
    Activation after_expanding;

    bool is_supported() const;
    Index weight_count() const;
    void run(const Buffers& buffers) const;
};

// A product for each batch and height, of [width, channels] and [channels, the output's channels].
struct MatMul {
    Shape in, out;
    bool is_transposed = false;  // the right one

    void run(const float* left, const float* right, float* output) const;
};

// (pixel - mean) * factor. Its constants are the means and then the factors of kLanes pixels.
struct Normalising {
    Shape in, out;
    bool takes_bytes = false;  // or else floats

    void run(const void* input, const float* constants, float* output) const;
};

// The largest value under each window, or the mean of those that lie within the picture.
struct Pooling {
    Shape in, out;
    Window window;
    bool is_max = false, counts_padding = false;

    void run(const float* input, float* output) const;
};

// Where a resize samples its input. The first four are ONNX's conventions for a bilinear one.
enum class Sampling { half_pixel, pytorch_half_pixel, asymmetric, align_corners, repeating };

struct Resize {
    Shape in, out;
    Sampling sampling = Sampling::half_pixel;

    // Another tensor of the output's size may be concatenated with it, before its channels or
    // after.
    Index joined_channels = 0;
    bool comes_last = false;

    Index channels_from(Index channels) const { return channels + joined_channels; }
    void run(const float* input, const float* joined, float* output) const;
};

// The class with the best score once the scores are resized; of equal ones, the first.
struct Labels : Resize {
    Index channels_from(Index) const { return 1; }
    void run(const float* input, const float* joined, float* output) const;
};

}  // namespace deploy
