/* spelling.py, for compiled modules. That file says what each function does. */
#ifndef TWOSTACK_SPELLING_H
#define TWOSTACK_SPELLING_H
#include "worker/words/word.h"

#define EIGHT_DIGITS 100000000

/* A byte for each, the first the lowest. Each step halves every group of digits at once. */
static inline uint64_t spread_digits(uint64_t number) {
    uint64_t rest = number / 10000 | number % 10000 << 32;
    uint64_t upper = rest * 10486 >> 20 & 0x0000007F0000007FULL;
    rest = upper | (rest - 100 * upper) << 16;
    upper = rest * 103 >> 10 & 0x000F000F000F000FULL;
    return upper | (rest - 10 * upper) << 8;
}

static inline void put_eight(unsigned char *into, uint64_t bytes) {
    bytes = eight_bytes((Bytes)&bytes); /* in the machine's order */
    memcpy(into, &bytes, 8);
}

static inline long long spell_short(unsigned char *into, uint64_t number) {
    int count = number < 10000 ? 1 + (number > 9) + (number > 99) + (number > 999)
                               : 5 + (number > 99999) + (number > 999999) + (number > 9999999);
    put_eight(into, (spread_digits(number) | EACH_BYTE('0')) >> 8 * (8 - count));
    return count;
}

static inline long long spell_digits(unsigned char *into, uint64_t number) {
    if (number < EIGHT_DIGITS) return spell_short(into, number);
    uint64_t upper = number / EIGHT_DIGITS;
    long long count = upper < EIGHT_DIGITS ? spell_short(into, upper) : spell_short(into, upper / EIGHT_DIGITS) + 8;
    if (upper >= EIGHT_DIGITS)
        put_eight(into + count - 8, spread_digits(upper % EIGHT_DIGITS) | EACH_BYTE('0'));
    put_eight(into + count, spread_digits(number % EIGHT_DIGITS) | EACH_BYTE('0'));
    return count + 8;
}

/* Not 0 if any of the bytes is a control character, a quote or a backslash. */
static inline uint64_t escapes_in(uint64_t bytes) {
    uint64_t quotes = bytes ^ EACH_BYTE('"'), backslashes = bytes ^ EACH_BYTE('\\');
    return ((bytes - EACH_BYTE(' ')) | (quotes - EACH_BYTE(1)) | (backslashes - EACH_BYTE(1))) & ~bytes & EACH_BYTE(0x80);
}

static inline int spell_plain(unsigned char *into, Word text) {
    Word spare;
    Bytes data = text_bytes(text, &spare);
    long long size = text_size(text), at = 0;
    uint64_t escapes = 0, last = text < 0 ? eight_bytes(data) : size < 8 ? few_bytes(data, size) : 0;
    for (; at + 8 <= size; at += 8) {
        escapes |= escapes_in(eight_bytes(data + at));
        memcpy(into + at, data + at, 8);
    }
    if (at == size) return !escapes;
    if (at) last = eight_bytes(data + size - 8) >> 8 * (at + 8 - size);
    put_eight(into + at, last);
    return !(escapes | escapes_in(last | EACH_BYTE('a') << 8 * (size - at)));
}
#endif
