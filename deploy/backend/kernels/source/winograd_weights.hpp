// One panel of Winograd's weights over some channels, as a matrix for each position of the tile.
// Positions are asked for in order.
#pragma once

#include <algorithm>

#include "filtering.hpp"

namespace deploy {

struct Stored {
    const float* values;
    Index channels, width;
};

// Stored as [kind][channel][filter].
template <class Scheme>
class PreparedWeights {
   public:
    static constexpr int taps = Scheme::kinds * Scheme::kinds;

    explicit PreparedWeights(Stored stored) : stored_(stored) {}

    const float* at(int row, int column) {
        const int last = Scheme::kinds - 1;
        const Index size = stored_.channels * stored_.width;
        const int kind = std::min(row, last) * Scheme::kinds + std::min(column, last);
        upcoming = {stored_.values + (kind + 1) * size, size};
        return stored_.values + kind * size;
    }

    Upcoming upcoming;

   private:
    Stored stored_;
};

// Stored as [channel][window][filter], and transformed a row of kinds at a time. So few stay in the
// cache until they are used.
template <class Scheme>
class RawWeights {
   public:
    static constexpr int taps = 9;

    explicit RawWeights(Stored stored)
        : stored_(stored),
          stride_(spread(stored.channels * stored.width)),
          transformed_(scratch(Scratch::weights, kinds * stride_)) {
        const Index size = taps * stored.channels * stored.width;
        upcoming = {stored.values + size, size};
    }

    const float* at(int row, int column) {
        if (column == 0 && row < kinds) transform(row);
        return transformed_ + std::min(column, kinds - 1) * stride_;
    }

    Upcoming upcoming;

   private:
    static constexpr int kinds = Scheme::kinds;

    void transform(int row) const {
        Vector down[3];  // that row of G
        for (int i = 0; i < 3; ++i) {
            Vector unit[3] = {}, column[kinds];
            unit[i] = splat(1);
            Scheme::weights(unit, column);
            down[i] = column[row];
        }
        const Index width = stored_.width, stride = stride_;
        for (Index channel = 0; channel < stored_.channels; ++channel) {
            const float* from = stored_.values + channel * taps * width;
            float* to = transformed_ + channel * width;
            for (Index lane = 0; lane < width; lane += kLanes) {
                Vector across[] = {empty_sum(), empty_sum(), empty_sum()}, both[kinds];
                UNROLLED_FOR (int tap = 0; tap < taps; ++tap) {
                    across[tap % 3] += down[tap / 3] * load(from + tap * width + lane);
                }
                Scheme::weights(across, both);
                UNROLLED_FOR (int j = 0; j < kinds; ++j) store(to + j * stride + lane, both[j]);
            }
        }
    }

    Stored stored_;
    Index stride_;
    float* transformed_;
};

}  // namespace deploy
