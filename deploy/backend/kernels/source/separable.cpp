// Expanding, depthwise and projecting layers, a few rows at a time, so that the wide tensors
// between them never leave the cache. Their weights follow each other in that order.
#include <algorithm>

#include "activations.hpp"
#include "product.hpp"
#include "threads.hpp"

namespace deploy {
namespace {

constexpr int kGroup = kLanes == 16 ? 10 : 5;  // neighbouring outputs that share their loads

// One row of a depthwise convolution. Its pixels and the target's are whole vectors.
struct DepthwiseRow {
    const float* const* rows;  // that the window covers; null outside the picture
    Index width, channels, left;
    const float* weights;  // for each vector of channels: the bias, then the window
    Activation activation;
    float* to;
};

template <int Size, int Stride, bool IsAtEdge>
INLINE inline void filter_group(const DepthwiseRow& row, Index x, Index count) {
    constexpr int span = (kGroup - 1) * Stride + Size;
    const Index channels = row.channels, first = x * Stride - row.left;
    const float* weights = row.weights;
    for (Index channel = 0; channel < channels; channel += kLanes) {
        Vector sums[kGroup];
        UNROLLED for (Vector& sum : sums) sum = load(weights);
        weights += kLanes;
        for (int i = 0; i < Size; ++i, weights += Size * kLanes) {
            if (!row.rows[i]) continue;
            Vector taps[Size];
            UNROLLED for (int j = 0; j < Size; ++j) taps[j] = load(weights + j * kLanes);
            Index offset = first * channels + channel;
            UNROLLED for (int column = 0; column < span; ++column, offset += channels) {
                if (IsAtEdge && (column < -first || column >= row.width - first)) continue;
                const Vector pixel = pinned(load(row.rows[i] + pinned(offset)));
                UNROLLED for (int j = 0; j < Size; ++j) {
                    const int start = column - j;
                    if (start >= 0 && start % Stride == 0 && start / Stride < kGroup) {
                        sums[start / Stride] += pixel * taps[j];
                    }
                }
            }
        }
        float* to = row.to + x * channels + channel;
        with_any(row.activation, [&](auto activate) INLINE {
            UNROLLED for (int i = 0; i < kGroup; ++i) {
                if (!IsAtEdge || i < count) store(to + i * channels, activate(sums[i]));
            }
        });
    }
}

template <int Size, int Stride>
void filter_row(const DepthwiseRow& row, Index outputs) {
    for (Index x = 0; x < outputs; x += kGroup) {
        const Index first = x * Stride - row.left, last = first + (kGroup - 1) * Stride + Size;
        if (first >= 0 && last <= row.width && x + kGroup <= outputs) {
            filter_group<Size, Stride, false>(row, x, kGroup);
        } else {
            filter_group<Size, Stride, true>(row, x, outputs - x);
        }
    }
}

constexpr Index kLargestWindow = 5;

auto row_filter(const Window& window) {
    if (window.size == 3) return window.stride == 1 ? filter_row<3, 1> : filter_row<3, 2>;
    return window.stride == 1 ? filter_row<5, 1> : filter_row<5, 2>;
}

Index expanding_size(const Separable& layer) {
    return layer.expanded ? matrix_size(layer.in.channels, layer.expanded) : 0;
}

Index depthwise_size(const Separable& layer) {
    return matrix_size(layer.window.size * layer.window.size, layer.depthwise_channels());
}

// The rows of one picture as the depthwise layer reads them. Each is made once, into a ring.
class ExpandedRows {
   public:
    ExpandedRows(const Separable& layer, const float* picture, const float* weights)
        : layer_(layer),
          picture_(picture),
          weights_(weights),
          channels_(padded(layer.depthwise_channels())),
          capacity_((layer.band - 1) * layer.window.stride + layer.window.size),
          ring_(layer.expanded || channels_ != layer.in.channels
                    ? scratch(Scratch::input, capacity_ * layer.in.width * channels_)
                    : nullptr) {}

    // Calls must move down the picture.
    void make(Index first, Index last) {
        last = std::min(last, layer_.in.height);
        for (made_ = std::max(made_, first); ring_ && made_ < last;) {
            const Index count = std::min(last - made_, capacity_ - made_ % capacity_);
            expand(made_, count * layer_.in.width);
            made_ += count;
        }
    }

    // The rows of the picture that the next band will start from.
    Upcoming after(Index y) const {
        const Index first = std::clamp(y, Index{0}, layer_.in.height);
        const Index count = std::min(layer_.band * layer_.window.stride, layer_.in.height - first);
        return {in_picture(first), count * layer_.in.width * layer_.in.channels};
    }

    const float* row(Index y) const {
        if (y < 0 || y >= layer_.in.height) return nullptr;
        return ring_ ? in_ring(y) : in_picture(y);
    }

   private:
    float* in_ring(Index y) const { return ring_ + y % capacity_ * layer_.in.width * channels_; }
    const float* in_picture(Index y) const {
        return picture_ + y * layer_.in.width * layer_.in.channels;
    }

    void expand(Index y, Index pixels) const {
        const Index given = layer_.in.channels;
        if (layer_.expanded) {
            return multiply({in_picture(y), given, pixels, given}, weights_,
                            {in_ring(y), channels_, channels_, layer_.after_expanding});
        }
        const float* from = in_picture(y);
        float* to = in_ring(y);
        for (Index channel = 0; channel < given; channel += kLanes) {
            const Lanes lanes(given - channel);
            for (Index i = 0; i < pixels; ++i) {
                store(to + i * channels_ + channel, lanes.load(from + i * given + channel));
            }
        }
    }

    const Separable& layer_;
    const float *picture_, *weights_;
    Index channels_, capacity_;
    float* ring_;  // null where the picture itself will do
    Index made_ = 0;
};

void run_rows(const Separable& layer, const Buffers& buffers, Index picture, Index first, Index last) {
    const Shape &in = layer.in, &out = layer.out;
    const Window& window = layer.window;
    const Index channels = padded(layer.depthwise_channels());
    const float* depthwise = buffers.weights + expanding_size(layer);
    const auto filter = row_filter(window);
    const Activation activation = layer.projects ? layer.before_projecting : Activation{};

    ExpandedRows expanded(layer, buffers.input + picture * in.height * in.width * in.channels,
                          buffers.weights);
    float* band = scratch(Scratch::sums, layer.band * out.width * channels);
    for (Index y = first; y < last; y += layer.band) {
        const Index count = std::min(layer.band, last - y), top = y * window.stride - window.top;
        const Index bottom = top + (count - 1) * window.stride + window.size;
        expanded.make(top, bottom);
        for (Index i = 0; i < count; ++i) {
            const float* rows[kLargestWindow];
            for (Index j = 0; j < window.size; ++j) rows[j] = expanded.row(top + i * window.stride + j);
            filter({rows, in.width, channels, window.left, depthwise, activation,
                    band + i * out.width * channels},
                   out.width);
        }
        const Target target = Target::of(layer, buffers).from((picture * out.height + y) * out.width);
        if (layer.projects) {
            multiply({band, channels, count * out.width, layer.depthwise_channels()},
                     depthwise + depthwise_size(layer), target, expanded.after(bottom));
        } else {
            target.finish(band, channels, count * out.width);
        }
    }
}

}  // namespace

bool Separable::is_supported() const {
    return (window.size == 3 || window.size == kLargestWindow) && window.stride <= 2 &&
           window.dilation == 1 && band >= 1 && band <= out.height &&
           (projects || out.channels == depthwise_channels());
}

Index Separable::weight_count() const {
    const Index projecting = projects ? matrix_size(depthwise_channels(), out.channels) : 0;
    return expanding_size(*this) + depthwise_size(*this) + projecting;
}

void Separable::run(const Buffers& buffers) const {
    in_shares(out.batch * out.height, [&](Index first, Index last) {
        for (Index picture = first / out.height; picture * out.height < last; ++picture) {
            const Index above = picture * out.height;
            run_rows(*this, buffers, picture, std::max(first - above, Index{0}),
                     std::min(last - above, out.height));
        }
    });
}

}  // namespace deploy
