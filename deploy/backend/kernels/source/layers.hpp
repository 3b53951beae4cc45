// What the operators ask of the kernels. Tensors are f32 and channels last.
#pragma once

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

constexpr Index kLineFloats = 16;  // in a line of the cache

constexpr Index divide_up(Index count, Index step) { return (count + step - 1) / step; }
constexpr Index padded(Index count) { return divide_up(count, kLanes) * kLanes; }

// A row of biases, and then the panels.
constexpr Index matrix_size(Index depth, Index filters) { return (1 + depth) * padded(filters); }

struct Activation {
    enum class Kind { none, relu, clamp, leaky, hard_swish, swish };
    Kind kind = Kind::none;
    float low = 0, high = 0;  // of clamp
    float slope = 0;          // of leaky, from 0 to 1
};

struct Shape {
    Index batch = 0, height = 0, width = 0, channels = 0;

    Index pixels() const { return batch * height * width; }
};

// A square kernel, and the padding before the first row and column.
struct Window {
    Index size = 1, stride = 1, dilation = 1, top = 0, left = 0;
};

// Every convolution gives after_residual(activation(convolution) + residual).
struct Layer {
    Shape in, out;
    Window window;
    Activation activation, after_residual;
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

// A depthwise convolution, with a 1×1 convolution before it, after it, or both.
struct Separable : Layer {
    Index expanded = 0;  // filters of the one before, or 0 without it
    bool projects = false;
    Index band = 0;  // rows of output that pass through all three at a time
    Activation after_expanding, before_projecting;

    Index depthwise_channels() const { return expanded ? expanded : in.channels; }
    bool is_supported() const;
    Index weight_count() const;
    void run(const Buffers& buffers) const;
};

// The class with the best score once the scores are enlarged bilinearly; of equal ones, the first.
// Its weights say where each row, and then each column, is sampled. It has no window or ending.
struct Labels : Layer {
    bool is_supported() const;
    Index weight_count() const;
    void run(const Buffers& buffers) const;
};

}  // namespace deploy
