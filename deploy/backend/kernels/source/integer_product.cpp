// Matrix products on bytes and on 16-bit words, which a processor does twice as many of as floats,
// or with VNNI four times as many bytes.
#include <cpuid.h>

#include <cstdlib>
#include <string_view>

#include "integers.hpp"
#include "product_loop.hpp"
#include "threads.hpp"

namespace deploy {
namespace {

// The variable that holds OpenVINO's own kernels back holds these too.
const bool kHasVnni = [] {
    const char* most = std::getenv("ONEDNN_MAX_CPU_ISA");
    if (most && (std::string_view(most) == "AVX2" || std::string_view(most) == "AVX512_CORE"))
        return false;
    unsigned a = 0, b = 0, c = 0, d = 0;
    __get_cpuid_count(7, 0, &a, &b, &c, &d);
    if (kLanes == 16) return (c >> 11 & 1) != 0;
    return a >= 1 && __get_cpuid_count(7, 1, &a, &b, &c, &d) && (a >> 4 & 1);
}();

struct OfIntegers {
    using Sum = Integers;

    INLINE static Sum start(const Product&, int) { return Sum{}; }
};

template <bool HasVnni>
struct Bytes : OfIntegers {
    // Without VNNI, the products on their way and a constant need registers too.
    static constexpr int most_rows(int) { return HasVnni || kLanes == 16 ? 6 : 5; }

    INLINE static void add(Sum& sum, Vector left, Vector right) {
        add_byte_products<HasVnni>(sum, Integers(left), Integers(right));
    }

    template <int Height, int Width>
    INLINE static void finish(Sum (&sums)[Height][Width], const Product& product, Index first) {
        Vector values[Height][Width];
        for_each<Height, Width>([&](int i, int j) INLINE {
            values[i][j] = as_floats(sums[i][j]) * load(product.scales + j * kLanes) +
                           load(product.biases + j * kLanes);
        });
        write(values, product.target, first);
    }
};

template <bool HasVnni>
struct Pairs : OfIntegers {
    static constexpr int most_rows(int) { return 6; }

    INLINE static void add(Sum& sum, Vector left, Vector right) {
        add_word_products<HasVnni>(sum, Integers(left), Integers(right));
    }

    template <int Height, int Width>
    INLINE static void finish(Sum (&sums)[Height][Width], const Product& product, Index first) {
        const Target target = product.target.from(first);
        for_each<Height, Width>([&](int i, int j) INLINE {
            const Index at = i * target.stride + j * kLanes;
            const Vector value = as_floats(sums[i][j]);
            store(target.values + at, target.residual ? value + load(target.residual + at) : value);
        });
    }
};

}  // namespace

void quantise(const float* from, Index count, Levels levels, std::uint8_t* to) {
    const auto round = [&](Index at, auto read) INLINE {
        Vector four[4];
        UNROLLED_FOR (int i = 0; i < 4; ++i)
            four[i] = at_most(read(at + i * kLanes) * levels.scale + levels.zero, splat(255));
        store(reinterpret_cast<float*>(to + at), as_bytes(four));
    };
    Index at = 0;
    for (; at + 4 * kLanes <= count; at += 4 * kLanes)
        round(at, [&](Index i) { return load(from + i); });
    if (at < count)
        round(at, [&](Index i) { return i < count ? Lanes(count - i).load(from + i) : splat(0); });
}

void multiply_bytes(const Rows& rows, const float* matrix, const Target& target,
                    Upcoming next_rows) {
    const float *biases = matrix + kLineFloats, *panels = biases + 2 * padded(target.columns);
    (kHasVnni ? multiply_in<Bytes<true>> : multiply_in<Bytes<false>>)(rows, panels, biases, target,
                                                                      next_rows);
}

void multiply(const Rows& rows, const float* matrix, bool of_bytes, const Target& target,
              Upcoming next_rows) {
    if (!of_bytes) return multiply(rows, matrix, target, next_rows);
    // Rows that start at whole fours are rounded in one go, with whatever lies between them.
    const bool are_aligned = rows.stride % 4 == 0;
    const Index fours = divide_up(rows.depth, 4), stride = are_aligned ? rows.stride / 4 : fours;
    float* bytes = scratch(Scratch::bytes, rows.count * stride + kLanes);
    const Index length = are_aligned ? (rows.count - 1) * rows.stride + rows.depth : rows.depth;
    for (Index row = 0; row < (are_aligned ? 1 : rows.count); ++row) {
        quantise(rows.values + row * rows.stride, length, levels_of(matrix),
                 reinterpret_cast<std::uint8_t*>(bytes + row * stride));
    }
    multiply_bytes({bytes, stride, rows.count, fours}, matrix, target, next_rows);
}

void multiply_words(const Rows& rows, const float* panel, const Target& target,
                    Upcoming& upcoming) {
    const Product product{rows, panel, nullptr, nullptr, target, upcoming};
    (kHasVnni ? multiply_panel_in<Pairs<true>> : multiply_panel_in<Pairs<false>>)(product);
}

}  // namespace deploy
