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
    const float* const* rows;       // that the window covers; null outside the picture
    Index height, width, channels;  // how many those rows are, and their size
    Slide across;
    const float* weights;  // for each vector of channels: the bias, then the window
    Activation activation;
    float* to;
};

template <int Size, int Stride, bool IsAtEdge>
INLINE inline void filter_group(const DepthwiseRow& row, Index x, Index count) {
    constexpr int span = (kGroup - 1) * Stride + Size;
    const Index channels = row.channels, first = x * Stride - row.across.before;
    const float* weights = row.weights;
    for (Index channel = 0; channel < channels; channel += kLanes) {
        Vector sums[kGroup];
        UNROLLED_FOR (Vector& sum : sums) sum = load(weights);
        weights += kLanes;
        for (Index i = 0; i < row.height; ++i, weights += Size * kLanes) {
            if (!row.rows[i]) continue;
            Vector taps[Size];
            UNROLLED_FOR (int j = 0; j < Size; ++j) taps[j] = load(weights + j * kLanes);
            Index offset = first * channels + channel;
            UNROLLED_FOR (int column = 0; column < span; ++column, offset += channels) {
                if (IsAtEdge && (column < -first || column >= row.width - first)) continue;
                const Vector pixel = pinned(load(row.rows[i] + pinned(offset)));
                UNROLLED_FOR (int j = 0; j < Size; ++j) {
                    const int start = column - j;
                    if (start >= 0 && start % Stride == 0 && start / Stride < kGroup) {
                        sums[start / Stride] += pixel * taps[j];
                    }
                }
            }
        }
        float* to = row.to + x * channels + channel;
        with_cheap(row.activation, [&](auto activate) INLINE {
            UNROLLED_FOR (int i = 0; i < kGroup; ++i) {
                if (!IsAtEdge || i < count) store(to + i * channels, activate(sums[i]));
            }
        });
    }
}

template <int Size, int Stride>
void filter_row(const DepthwiseRow& row, Index outputs) {
    for (Index x = 0; x < outputs; x += kGroup) {
        const Index first = x * Stride - row.across.before,
                    last = first + (kGroup - 1) * Stride + Size;
        if (first >= 0 && last <= row.width && x + kGroup <= outputs) {
            filter_group<Size, Stride, false>(row, x, kGroup);
        } else {
            filter_group<Size, Stride, true>(row, x, outputs - x);
        }
    }
}

// For the rarer windows, whose neighbouring outputs share no loads.
void filter_any_row(const DepthwiseRow& row, Index outputs) {
    const Slide& across = row.across;
    for (Index x = 0; x < outputs; ++x) {
        const float* weights = row.weights;
        for (Index channel = 0; channel < row.channels; channel += kLanes) {
            Vector sum = load(weights);
            weights += kLanes;
            for (Index i = 0; i < row.height; ++i, weights += across.size * kLanes) {
                for (Index j = 0; row.rows[i] && j < across.size; ++j) {
                    const Index column = x * across.stride - across.before + j * across.dilation;
                    if (column < 0 || column >= row.width) continue;
                    sum += load(row.rows[i] + column * row.channels + channel) *
                           load(weights + j * kLanes);
                }
            }
            with_cheap(row.activation, [&](auto activate) INLINE {
                store(row.to + x * row.channels + channel, activate(sum));
            });
        }
    }
}

auto row_filter(const Slide& across) {
    if (across.dilation > 1 || across.stride > 2) return filter_any_row;
    if (across.size == 3) return across.stride == 1 ? filter_row<3, 1> : filter_row<3, 2>;
    if (across.size == 5) return across.stride == 1 ? filter_row<5, 1> : filter_row<5, 2>;
    if (across.size == 7 && across.stride == 1) return filter_row<7, 1>;
    if (across.size == 9 && across.stride == 1) return filter_row<9, 1>;
    return filter_any_row;
}

Index expanding_size(const Separable& layer) {
    return layer.expanded ? matrix_size(layer.in.channels, layer.expanded, layer.expands_bytes) : 0;
}

Index depthwise_size(const Separable& layer) {
    return matrix_size(layer.window.down.size * layer.window.across.size,
                       layer.depthwise_channels());
}

// The input's rows as the depthwise layer reads them, numbered on through the batch. They are made
// into a ring, so that a band finds those that it shares with the band above.
class ExpandedRows {
   public:
    ExpandedRows(const Separable& layer, const Buffers& buffers)
        : layer_(layer),
          buffers_(buffers),
          channels_(padded(layer.depthwise_channels())),
          capacity_((layer.band() - 1) * layer.window.down.stride + layer.window.down.reach()),
          ring_(layer.expanded || channels_ != layer.in.channels
                    ? scratch(Scratch::input, capacity_ * layer.in.width * channels_)
                    : nullptr) {}

    void make(Index first, Index last) {
        if (first < oldest_ || first > made_) made_ = first;
        for (oldest_ = first; ring_ && made_ < last;) {
            const Index count = std::min(last - made_, capacity_ - made_ % capacity_);
            expand(made_, count * layer_.in.width);
            made_ += count;
        }
    }

    const float* at(Index row) const { return ring_ ? in_ring(row) : in_input(row); }

    // The input that the next band will start from.
    Upcoming from(Index row) const {
        const Shape& in = layer_.in;
        const Index count =
            std::min(layer_.band() * layer_.window.down.stride, in.batch * in.height - row);
        return {in_input(row), count * in.width * in.channels};
    }

   private:
    float* in_ring(Index row) const {
        return ring_ + row % capacity_ * layer_.in.width * channels_;
    }
    const float* in_input(Index row) const {
        return buffers_.input + row * layer_.in.width * layer_.in.channels;
    }

    void expand(Index row, Index pixels) const {
        const Index given = layer_.in.channels;
        const float* from = in_input(row);
        float* to = in_ring(row);
        if (layer_.expanded) {
            return multiply({from, given, pixels, given}, buffers_.weights, layer_.expands_bytes,
                            {to, channels_, channels_, layer_.after_expanding});
        }
        const Index whole = given / kLanes * kLanes;
        const Lanes rest(given - whole);
        for (Index i = 0; i < pixels; ++i, from += given, to += channels_) {
            for (Index at = 0; at < whole; at += kLanes) store(to + at, load(from + at));
            store(to + whole, rest.load(from + whole));
        }
    }

    const Separable& layer_;
    const Buffers& buffers_;
    Index channels_, capacity_;
    float* ring_;                  // null where the input itself will do
    Index oldest_ = 0, made_ = 0;  // the ring holds these rows and those between
};

// `count` rows of one picture's output, from row `y` on.
void run_band(const Separable& layer, const Buffers& buffers, ExpandedRows& expanded, Index picture,
              Index y, Index count) {
    const Shape &in = layer.in, &out = layer.out;
    const Slide &down = layer.window.down, &across = layer.window.across;
    const Index channels = padded(layer.depthwise_channels());
    const float* depthwise = buffers.weights + expanding_size(layer);
    const Activation activation = layer.projects ? layer.before_projecting : Activation{};
    float* band = scratch(Scratch::sums, layer.band() * out.width * channels);

    const auto row_of = [&](Index y) {
        return picture * in.height + std::clamp(y, Index{0}, in.height);
    };
    const Index top = y * down.stride - down.before;
    const Index bottom = top + (count - 1) * down.stride + down.reach();
    expanded.make(row_of(top), row_of(bottom));
    for (Index i = 0; i < count; ++i) {
        const float* rows[kLargestWindow];
        for (Index j = 0, at = top + i * down.stride; j < down.size; ++j, at += down.dilation) {
            rows[j] = at >= 0 && at < in.height ? expanded.at(row_of(at)) : nullptr;
        }
        row_filter(across)({rows, down.size, in.width, channels, across, depthwise, activation,
                            band + i * out.width * channels},
                           out.width);
    }
    const Target target = Target::of(layer, buffers).from((picture * out.height + y) * out.width);
    if (!layer.projects) return target.finish(band, channels, count * out.width);
    activate(activation, band, count * out.width * channels);
    multiply({band, channels, count * out.width, layer.depthwise_channels()},
             depthwise + depthwise_size(layer), layer.of_bytes, target,
             expanded.from(row_of(bottom)));
}

}  // namespace

bool Separable::is_supported() const { return projects || out.channels == depthwise_channels(); }

Index Separable::weight_count() const {
    const Index projecting =
        projects ? matrix_size(depthwise_channels(), out.channels, of_bytes) : 0;
    return expanding_size(*this) + depthwise_size(*this) + projecting;
}

void Separable::run(const Buffers& buffers) const {
    in_shares(out.batch * out.height, band(), [&](const Next& next) {
        ExpandedRows expanded(*this, buffers);
        for (Stretch rows = next(); rows.count; rows = next()) {
            // A stretch may run on into the next picture.
            for (Index row = rows.first, end = row + rows.count; row < end;) {
                const Index y = row % out.height, count = std::min(end - row, out.height - y);
                run_band(*this, buffers, expanded, row / out.height, y, count);
                row += count;
            }
        }
    });
}

}  // namespace deploy
