// One register of floats. Only this file and integers.hpp name an instruction.
#pragma once

#include <immintrin.h>

#include <utility>

#include "layers.hpp"

// A loop over registers must be unrolled, and its body inlined, or they would live in memory.
#define INLINE __attribute__((always_inline))
#define UNROLLED_FOR _Pragma("GCC unroll 32") for

namespace deploy {

using Vector = float __attribute__((vector_size(4 * kLanes)));
using Integers = std::uint32_t __attribute__((vector_size(4 * kLanes)));
// Not with `using`, from which Clang drops the alignment.
typedef float Unaligned __attribute__((vector_size(4 * kLanes), aligned(4)));

INLINE inline Vector splat(float value) { return value - Vector{}; }
INLINE inline Vector load(const float* from) { return *reinterpret_cast<const Unaligned*>(from); }
INLINE inline void store(float* to, Vector values) { *reinterpret_cast<Unaligned*>(to) = values; }

// Any 32 bits in every lane. The integer form of this instruction would take an arithmetic port.
INLINE inline Vector repeated(const float* from) {
    Vector all;
    asm("vbroadcastss %1, %0" : "=v"(all) : "m"(*from));
    return all;
}

// Into the second-level cache. Any address will do: nothing is read from it.
INLINE inline void prefetch(const float* at) { __builtin_prefetch(at, 0, 2); }

// The value, from a register. Otherwise the compiler loads a vector again for each use, and keeps
// more addresses than it has registers for.
INLINE inline Vector pinned(Vector value) {
    asm("" : "+v"(value));
    return value;
}
INLINE inline Index pinned(Index& value) {
    asm("" : "+r"(value));
    return value;
}

// The first so many lanes of a vector. Memory past them is not touched.
#ifdef __AVX512F__
class Lanes {
   public:
    explicit Lanes(Index count) : mask_(count < kLanes ? (1 << count) - 1 : 0xFFFF) {}
    Vector load(const float* from) const { return _mm512_maskz_loadu_ps(mask_, from); }
    void store(float* to, Vector values) const { _mm512_mask_storeu_ps(to, mask_, values); }

   private:
    __mmask16 mask_;
};

INLINE inline Vector load_bytes(const std::uint8_t* from) {
    const __m128i bytes = _mm_loadu_si128(reinterpret_cast<const __m128i*>(from));
    return _mm512_maskz_cvtepi32_ps(0xFFFF, _mm512_maskz_cvtepu8_epi32(0xFFFF, bytes));
}

// NaN in `x` stays NaN.
INLINE inline Vector at_least(Vector x, Vector low) { return _mm512_maskz_max_ps(0xFFFF, low, x); }
INLINE inline Vector at_most(Vector x, Vector high) { return _mm512_maskz_min_ps(0xFFFF, high, x); }
#else
class Lanes {
   public:
    explicit Lanes(Index count)
        : mask_(__m256i(Integers{0, 1, 2, 3, 4, 5, 6, 7} < std::uint32_t(count))) {}
    Vector load(const float* from) const { return _mm256_maskload_ps(from, mask_); }
    void store(float* to, Vector values) const { _mm256_maskstore_ps(to, mask_, values); }

   private:
    __m256i mask_;
};

INLINE inline Vector load_bytes(const std::uint8_t* from) {
    return _mm256_cvtepi32_ps(
        _mm256_cvtepu8_epi32(_mm_loadl_epi64(reinterpret_cast<const __m128i*>(from))));
}

INLINE inline Vector at_least(Vector x, Vector low) { return _mm256_max_ps(low, x); }
INLINE inline Vector at_most(Vector x, Vector high) { return _mm256_min_ps(high, x); }
#endif

// Calls `step` for each of several vectors. A long chain of operations keeps the processor busy
// only if several go side by side.
template <int Count, class Step>
INLINE inline void side_by_side(Step step) {
    UNROLLED_FOR (int i = 0; i < Count; ++i) step(i);
}

// 2^x to within 3e-7 of itself, for x from -115 to 115. Beyond them it stays as it is there.
template <int Count>
INLINE inline void raise_two(Vector (&x)[Count]) {
    constexpr float rounder = 0x1.8p23f;  // adding it leaves the nearest integer in the lowest bits
    Vector rounded[Count], series[Count];
    side_by_side<Count>([&](int i)
                            INLINE { x[i] = at_most(at_least(x[i], splat(-115)), splat(115)); });
    side_by_side<Count>([&](int i) INLINE { rounded[i] = x[i] + rounder; });
    side_by_side<Count>([&](int i) INLINE { x[i] -= rounded[i] - rounder; });
    side_by_side<Count>(
        [&](int i) INLINE { series[i] = splat(0.00132647269f); });  // minimax, from -0.5 to 0.5
    UNROLLED_FOR (float term : {0.00967151266f, 0.0555073374f, 0.240222421f, 0.693146978f, 1.0f}) {
        side_by_side<Count>([&](int i) INLINE { series[i] = series[i] * x[i] + term; });
    }
    side_by_side<Count>(
        [&](int i) INLINE { x[i] = Vector(Integers(series[i]) + (Integers(rounded[i]) << 23)); });
}

template <class Body, int... I>
INLINE inline void unrolled(Body body, std::integer_sequence<int, I...>) {
    (body(std::integral_constant<int, I>{}), ...);
}

// A loop whose counter is a constant expression in its body.
template <int Count, class Body>
INLINE inline void unrolled(Body body) {
    unrolled(body, std::make_integer_sequence<int, Count>{});
}

}  // namespace deploy
