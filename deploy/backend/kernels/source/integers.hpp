// One register of bytes, of 16-bit words, or of their 32-bit sums.
#pragma once

#include "vector.hpp"

namespace deploy {

using Words = std::int16_t __attribute__((vector_size(4 * kLanes)));
using SignedIntegers = std::int32_t __attribute__((vector_size(4 * kLanes)));

INLINE inline Vector as_floats(Integers sums) {
    return __builtin_convertvector(SignedIntegers(sums), Vector);
}

#ifdef __AVX512F__
// Each lane adds up the products of its two words.
INLINE inline Integers word_products(Integers a, Integers b) {
    return Integers(_mm512_madd_epi16(__m512i(a), __m512i(b)));
}

// Each word adds up the products of its two bytes, which fits if the signed ones have 7 bits.
INLINE inline Integers byte_products(Integers levels, Integers weights) {
    return Integers(_mm512_maddubs_epi16(__m512i(levels), __m512i(weights)));
}

INLINE inline Words widened(const std::int8_t* from) {
    return Words(_mm512_cvtepi8_epi16(_mm256_loadu_si256(reinterpret_cast<const __m256i*>(from))));
}

// Four vectors of values up to 255, rounded, as one of bytes.
INLINE inline Vector as_bytes(const Vector (&x)[4]) {
    const auto whole = [&](int i) { return _mm512_maskz_cvtps_epi32(0xFFFF, x[i]); };
    const __m512i mixed = _mm512_packus_epi16(_mm512_packs_epi32(whole(0), whole(1)),
                                              _mm512_packs_epi32(whole(2), whole(3)));
    const Integers order{0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
    return Vector(_mm512_maskz_permutexvar_epi32(0xFFFF, __m512i(order), mixed));
}

#define VNNI(instruction) instruction " %2, %1, %0"
#else
INLINE inline Integers word_products(Integers a, Integers b) {
    return Integers(_mm256_madd_epi16(__m256i(a), __m256i(b)));
}

INLINE inline Integers byte_products(Integers levels, Integers weights) {
    return Integers(_mm256_maddubs_epi16(__m256i(levels), __m256i(weights)));
}

INLINE inline Words widened(const std::int8_t* from) {
    return Words(_mm256_cvtepi8_epi16(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from))));
}

INLINE inline Vector as_bytes(const Vector (&x)[4]) {
    const auto whole = [&](int i) { return _mm256_cvtps_epi32(x[i]); };
    const __m256i mixed = _mm256_packus_epi16(_mm256_packs_epi32(whole(0), whole(1)),
                                              _mm256_packs_epi32(whole(2), whole(3)));
    return Vector(_mm256_permutevar8x32_epi32(mixed, __m256i(Integers{0, 4, 1, 5, 2, 6, 3, 7})));
}

#if __GNUC__ >= 11 || __clang_major__ >= 12  // older tools lack this encoding
#define VNNI(instruction) "%{vex%} " instruction " %2, %1, %0"
#endif
#endif

// The compiler would otherwise put off the additions, and run out of registers for the products.
INLINE inline void add_to(Integers& sums, Integers products) {
    sums += products;
    asm("" : "+v"(sums));
}

// With VNNI, one instruction multiplies and adds. The sums are the same.
template <bool HasVnni>
INLINE inline void add_word_products(Integers& sums, Integers a, Integers b) {
#ifdef VNNI
    if constexpr (HasVnni)
        return [&]() INLINE { asm(VNNI("vpdpwssd") : "+v"(sums) : "v"(a), "v"(b)); }();
#endif
    add_to(sums, word_products(a, b));
}

template <bool HasVnni>
INLINE inline void add_byte_products(Integers& sums, Integers levels, Integers weights) {
#ifdef VNNI
    if constexpr (HasVnni)
        return [&]() INLINE { asm(VNNI("vpdpbusd") : "+v"(sums) : "v"(levels), "v"(weights)); }();
#endif
    add_to(sums, word_products(byte_products(levels, weights), Integers{} + 0x10001));
}

}  // namespace deploy
