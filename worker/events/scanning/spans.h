/* spans.py, for compiled modules. That file says what each function does. */
#ifndef TWOSTACK_SPANS_H
#define TWOSTACK_SPANS_H
#include "worker/words/word.h"
#ifdef __SSE2__
#include <emmintrin.h>
#endif

#ifdef __SSE2__
/* A bit for each of 16 bytes that ends plain text. */
static inline unsigned stops_in(Bytes data) {
    __m128i bytes = _mm_loadu_si128((const __m128i *)data);
    /* Flipping this bit puts the quote right after the control characters. */
    __m128i flipped = _mm_xor_si128(bytes, _mm_set1_epi8(2));
    __m128i low = _mm_cmpeq_epi8(_mm_min_epu8(flipped, _mm_set1_epi8(0x20)), flipped);
    return _mm_movemask_epi8(_mm_or_si128(low, _mm_cmpeq_epi8(bytes, _mm_set1_epi8('\\'))));
}
#endif

static inline long long plain_end(Bytes data, long long at, long long end) {
#ifdef __SSE2__
    for (; at + 16 <= end; at += 16) {
        unsigned stops = stops_in(data + at);
        if (stops) return at + __builtin_ctz(stops);
    }
    if (end >= 16) {
        unsigned stops = (stops_in(data + end - 16) | 1u << 16) >> (at + 16 - end);
        return at + __builtin_ctz(stops);
    }
#else
    for (; at + 8 <= end; at += 8) {
        uint64_t bytes = eight_bytes(data + at);
        uint64_t low = (bytes ^ EACH_BYTE(2)) - EACH_BYTE(0x21);
        uint64_t backslashes = (bytes ^ EACH_BYTE('\\')) - EACH_BYTE(1);
        if ((low | backslashes) & ~bytes & EACH_BYTE(0x80)) break;
    }
#endif
    while (at < end && data[at] >= ' ' && data[at] != '"' && data[at] != '\\') at++;
    return at;
}

/* A vector's answer is waited for. A branch for each byte is predicted, since names repeat. */
static inline long long name_end(Bytes data, long long at, long long end) {
    if (at + 12 <= end)
        for (int i = 0; i < 12; i++) {
            if (data[at + i] > '\\') continue;
            if (data[at + i] == '"') return at + i;
            if (data[at + i] < ' ' || data[at + i] == '\\') break;
        }
    return plain_end(data, at, end);
}

/* Names and keys are too short for a call of memcmp to pay. */
static inline int are_equal(Bytes a, Bytes b, long long size) {
    long long at = 0;
    for (; at + 8 <= size; at += 8)
        if (eight_bytes(a + at) != eight_bytes(b + at)) return 0;
    if (size >= 8) return eight_bytes(a + size - 8) == eight_bytes(b + size - 8);
    for (; at < size; at++)
        if (a[at] != b[at]) return 0;
    return 1;
}

static inline int is_same(Bytes data, long long at, long long end, PyObject *other) {
    return PyBytes_GET_SIZE(other) == end - at &&
           are_equal(data + at, (Bytes)PyBytes_AS_STRING(other), end - at);
}

static inline PyObject *bytes_at(Bytes data, long long at, long long end) {
    return PyBytes_FromStringAndSize((const char *)data + at, end - at);
}

static inline long long varint_end(Bytes data, long long at, long long end) {
    long long last = at + 9;
    for (; at < end && at < last; at++)
        if (data[at] < 0x80) return at + 1;
    return at < end && data[at] < 2 ? at + 1 : 0;
}

static inline long long varint_at(Bytes data, long long at, long long end) {
    uint64_t bits = data[--end];
    while (end > at) bits = bits << 7 | (data[--end] & 0x7F);
    return (long long)bits;
}

static inline long long integer_at(Bytes data, long long at, long long width) {
    return width == 4 ? (int32_t)four_bytes(data + at) : (long long)eight_bytes(data + at);
}

static inline double real_at(Bytes data, long long at, long long width) {
    long long bits = integer_at(data, at, width);
    uint32_t low = (uint32_t)bits;
    float narrow;
    double wide;
    memcpy(&narrow, &low, 4);
    memcpy(&wide, &bits, 8);
    return width == 4 ? narrow : wide;
}

static inline long long add_digits(Bytes data, long long at, long long end, Block number) {
    uint64_t value = *number, bytes;
    while (at + 8 <= end) {
        bytes = eight_bytes(data + at) ^ EACH_BYTE('0');
        if ((bytes | (bytes + EACH_BYTE(6))) & EACH_BYTE(0xF0)) break;
        /* Joins neighbouring digits, then pairs of them, then fours. */
        bytes = (10 * bytes + (bytes >> 8)) & 0x00FF00FF00FF00FFULL;
        bytes = (100 * bytes + (bytes >> 16)) & 0x0000FFFF0000FFFFULL;
        value = 100000000 * value + (uint32_t)(10000 * bytes + (bytes >> 32));
        at += 8;
    }
    for (; (bytes = data[at] ^ '0') < 10; at++) value = 10 * value + bytes;
    *number = (long long)value;
    return at;
}

/* A pattern is its size, and then its first, middle and last eight bytes, which may overlap. */
static inline void make_pattern(Block block, long long place, Bytes data, long long at, long long end) {
    Block pattern = block + place;
    long long size = pattern[0] = end - at <= 24 ? end - at : 0;
    pattern[1] = size < 8 ? few_bytes(data + at, size) : eight_bytes(data + at);
    if (size < 8) return;
    pattern[2] = eight_bytes(data + at + (size >> 1) - 4);
    pattern[3] = eight_bytes(data + end - 8);
}

static inline long long pattern_end(Block block, long long place, Bytes data, long long at, long long end) {
    Block pattern = block + place;
    long long size = pattern[0];
    if (!size || at + size >= end) return 0;
    if (size < 8) return few_bytes(data + at, size) == (uint64_t)pattern[1] ? at + size : 0;
    uint64_t differences = (eight_bytes(data + at) ^ pattern[1])
        | (eight_bytes(data + at + (size >> 1) - 4) ^ pattern[2])
        | (eight_bytes(data + at + size - 8) ^ pattern[3]);
    return differences ? 0 : at + size;
}

static inline double decimal_at(Bytes data, long long at) {
    char *end;
    return PyOS_string_to_double((const char *)data + at, &end, NULL);
}

#endif
