/* word.py, for compiled modules. That file says what each function does.
 *
 *   0      empty, which is null
 *   ...1   an integer of 63 bits
 *   ..10   a float from about 1e-38 to 1e38 in size, or zero, infinite or NaN
 *   .100   text: up to 8 ASCII characters if negative, and otherwise an owned reference to a Text
 *   .000   true or false if negative, and otherwise an owned reference to a Python object
 */
#ifndef TWOSTACK_WORD_H
#define TWOSTACK_WORD_H
#include <Python.h>
#include <stdint.h>
#include <string.h>

/* For the rare case, so that the common one stays small enough to inline. */
#ifdef __GNUC__
#define APART static __attribute__((noinline, unused))
#else
#define APART static
#endif

typedef long long Word;
typedef Word *Block;
typedef const unsigned char *Bytes;
typedef struct { uint32_t references, size; unsigned char utf8[]; } Text;

/* Adding this turns bits 61 and 60 of the floats above into 10, and a rotation makes them the tag. */
#define FLOAT_SHIFT ((128ULL << 52) + (2ULL << 60))
#define LONGEST_TEXT_WORD 8192
#define FAILED_WORD (-8LL)
#define FALSE_WORD (-16LL)
#define TRUE_WORD (-24LL)
#define EACH_BYTE(byte) (0x0101010101010101ULL * (byte))
#define IS_OBJECT(word) (!((word) & 7) && (word) > 0)
#define IS_TEXT(word) (((word) & 7) == 4 && (word) > 0)
#define OBJECT(word) ((PyObject *)(intptr_t)(word))
#define TEXT(word) ((Text *)(intptr_t)((word) - 4))

#define as_block(word) ((Block)(intptr_t)(word))
#define as_word(block) ((Word)(intptr_t)(block))
#define is_block(word) (!((word) & 3))
#define idle(word) ((word) | 2)
#define unidle(word) ((word) & ~2LL)
#define is_int(word) ((int)((word) & 1))
#define int_of(word) ((word) >> 1)
#define is_text(word) (((word) & 7) == 4)
#define bool_word(truth) ((truth) ? TRUE_WORD : FALSE_WORD)
#define is_true_word(word) ((word) == TRUE_WORD)

static inline int is_bool(Word word) { return word == TRUE_WORD || word == FALSE_WORD; }

static inline Word object_word(PyObject *owned) { return owned ? as_word(owned) : FAILED_WORD; }

#define boxed(value) as_word(Py_NewRef(value))

static inline Word int_word(long long number) {
    Word word = (Word)((uint64_t)number << 1 | 1);
    return int_of(word) == number ? word : object_word(PyLong_FromLongLong(number));
}

static inline Word float_word(double number) {
    uint64_t bits;
    memcpy(&bits, &number, 8);
    bits += FLOAT_SHIFT;
    bits = bits << 4 | bits >> 60;
    return (bits & 3) == 2 ? (Word)bits : object_word(PyFloat_FromDouble(number));
}

static inline int is_float(Word word) {
    return (word & 3) == 2 || (IS_OBJECT(word) && PyFloat_CheckExact(OBJECT(word)));
}

static inline double float_of(Word word) {
    uint64_t bits = ((uint64_t)word >> 4 | (uint64_t)word << 60) - FLOAT_SHIFT;
    double number;
    if ((word & 3) != 2) return is_float(word) ? PyFloat_AS_DOUBLE(OBJECT(word)) : 0.0;
    memcpy(&number, &bits, 8);
    return number;
}

static inline int is_number(Word word) {
    return word & 3 || is_float(word) || (IS_OBJECT(word) && PyLong_CheckExact(OBJECT(word)));
}

static inline uint32_t four_bytes(Bytes data) {
    return data[0] | data[1] << 8 | data[2] << 16 | (uint32_t)data[3] << 24;
}

static inline uint64_t eight_bytes(Bytes data) {
    return four_bytes(data) | (uint64_t)four_bytes(data + 4) << 32;
}

/* Up to eight, with the first the lowest. The reads overlap, so that none goes past the end. */
static inline uint64_t few_bytes(Bytes data, long long size) {
    if (size >= 4) return four_bytes(data) | (uint64_t)four_bytes(data + size - 4) << 8 * (size - 4);
    if (!size) return 0;
    return data[0] | data[size >> 1] << 8 * (size >> 1) | data[size - 1] << 8 * (size - 1);
}

static inline int is_utf8(Bytes data, long long at, long long end) {
    uint64_t all = end - at >= 8 ? eight_bytes(data + end - 8) : few_bytes(data + at, end - at);
    for (long long place = at; place + 8 < end; place += 8) all |= eight_bytes(data + place);
    if (!(all & EACH_BYTE(0x80))) return 1;
    while (at < end) {
        unsigned first = data[at++];
        if (first < 0x80) continue;
        int more = 1 + (first >= 0xE0) + (first >= 0xF0);
        if (first < 0xC2 || first > 0xF4 || at + more > end) return 0;
        /* The second byte rules out long forms, surrogates, and what lies past U+10FFFF. */
        if (data[at] < (first == 0xE0 ? 0xA0 : first == 0xF0 ? 0x90 : 0x80)) return 0;
        if (data[at] > (first == 0xED ? 0x9F : first == 0xF4 ? 0x8F : 0xBF)) return 0;
        while (more--)
            if ((data[at++] & 0xC0) != 0x80) return 0;
    }
    return 1;
}

APART Word long_text_word(Bytes data, long long at, long long end) {
    long long size = end - at;
    if (!is_utf8(data, at, end)) return 0;
    if (size > LONGEST_TEXT_WORD)
        return object_word(PyUnicode_DecodeUTF8((const char *)data + at, size, NULL));
    Text *text = PyMem_Malloc(sizeof(Text) + size);
    if (!text) return object_word(PyErr_NoMemory());
    text->references = 1;
    text->size = (uint32_t)size;
    memcpy(text->utf8, data + at, size);
    return as_word(text) + 4;
}

static inline Word text_word(Bytes data, long long at, long long end) {
    uint64_t bits = end - at <= 8 ? few_bytes(data + at, end - at) : EACH_BYTE(0x80);
    if (bits & EACH_BYTE(0x80)) return long_text_word(data, at, end);
    /* Closes the gaps between characters of seven bits, in pairs each time. */
    bits = (bits & 0x007F007F007F007FULL) | (bits & 0x7F007F007F007F00ULL) >> 1;
    bits = (bits & 0x00003FFF00003FFFULL) | (bits & 0x3FFF00003FFF0000ULL) >> 2;
    bits = (bits & 0x000000000FFFFFFFULL) | (bits & 0x0FFFFFFF00000000ULL) >> 4;
    return (Word)(1ULL << 63 | bits << 7 | (uint64_t)(end - at) << 3 | 4);
}

static inline long long text_size(Word word) {
    return word > 0 ? (long long)TEXT(word)->size : word >> 3 & 15;
}

static inline Bytes text_bytes(Word word, Block spare) {
    if (word > 0) return TEXT(word)->utf8;
    uint64_t bits = (uint64_t)word >> 7;
    bits = (bits & 0x000000000FFFFFFFULL) | (bits << 4 & 0x0FFFFFFF00000000ULL);
    bits = (bits & 0x00003FFF00003FFFULL) | (bits << 2 & 0x3FFF00003FFF0000ULL);
    bits = (bits & 0x007F007F007F007FULL) | (bits << 1 & 0x7F007F007F007F00ULL);
    *spare = (Word)eight_bytes((Bytes)&bits); /* in the machine's order */
    return (Bytes)spare;
}

static inline void copy_text(unsigned char *into, Word word) {
    Word spare;
    if (word > 0) memcpy(into, TEXT(word)->utf8, TEXT(word)->size);
    else memcpy(into, text_bytes(word, &spare), 8);
}

static inline Word word_of(PyObject *value) {
    if (PyLong_CheckExact(value)) {
        int overflow;
        long long number = PyLong_AsLongLongAndOverflow(value, &overflow);
        if (!overflow) return int_word(number);
    } else if (PyFloat_CheckExact(value)) {
        return float_word(PyFloat_AS_DOUBLE(value));
    } else if (PyUnicode_CheckExact(value) && PyUnicode_GET_LENGTH(value) <= LONGEST_TEXT_WORD) {
        Py_ssize_t size;
        const char *utf8 = PyUnicode_AsUTF8AndSize(value, &size);
        if (utf8 && size <= LONGEST_TEXT_WORD) return text_word((Bytes)utf8, 0, size);
        PyErr_Clear(); /* of a lone surrogate */
    } else if (value == Py_None || PyBool_Check(value)) {
        return value == Py_None ? 0 : bool_word(value == Py_True);
    }
    return boxed(value);
}

static inline PyObject *value_of(Word word) {
    Word spare;
    if (is_int(word)) return PyLong_FromLongLong(int_of(word));
    if (word & 2) return PyFloat_FromDouble(float_of(word));
    if (word & 4)
        return PyUnicode_DecodeUTF8((const char *)text_bytes(word, &spare), text_size(word), NULL);
    return Py_NewRef(word > 0 ? OBJECT(word) : !word ? Py_None : word == TRUE_WORD ? Py_True : Py_False);
}

static inline double bits_float(long long bits) {
    double number;
    memcpy(&number, &bits, 8);
    return number;
}

static inline long long float_bits(double number) {
    long long bits;
    memcpy(&bits, &number, 8);
    return bits;
}

APART int compare_values(Word a, Word b, int test) {
    PyObject *left = value_of(a), *right = value_of(b);
    int holds = left && right ? PyObject_RichCompareBool(left, right, test) : -1;
    Py_XDECREF(left);
    Py_XDECREF(right);
    return holds;
}

/* A text has only one form, so two of different forms differ. */
static inline int is_same_text(Word a, Word b) {
    if (a == b) return 1;
    if (IS_TEXT(a) && IS_TEXT(b))
        return TEXT(a)->size == TEXT(b)->size && !memcmp(TEXT(a)->utf8, TEXT(b)->utf8, TEXT(a)->size);
    return IS_OBJECT(a) && IS_OBJECT(b) ? compare_values(a, b, Py_EQ) : 0;
}

static inline int is_exact(Word word) {
    return is_int(word) ? (uint64_t)int_of(word) + (1ULL << 53) <= 1ULL << 54 : is_float(word);
}

static inline double real_of(Word word) {
    return is_int(word) ? (double)int_of(word) : float_of(word);
}

APART int is_less_otherwise(Word a, Word b) {
    if (is_exact(a) && is_exact(b)) return real_of(a) < real_of(b);
    if (!(is_text(a) && is_text(b))) return compare_values(a, b, Py_LT);
    Word left, right;
    int order = memcmp(text_bytes(a, &left), text_bytes(b, &right), Py_MIN(text_size(a), text_size(b)));
    return order ? order < 0 : text_size(a) < text_size(b);
}

static inline int is_less(Word a, Word b) { return is_int(a & b) ? a < b : is_less_otherwise(a, b); }

static inline uint64_t high_product(uint64_t a, uint64_t b) {
#ifdef __SIZEOF_INT128__
    return (uint64_t)((unsigned __int128)a * b >> 64);
#else
    uint64_t middle = (a >> 32) * (uint32_t)b + ((uint64_t)(uint32_t)a * (uint32_t)b >> 32);
    uint64_t other = (uint32_t)a * (b >> 32) + (uint32_t)middle;
    return (a >> 32) * (b >> 32) + (middle >> 32) + (other >> 32);
#endif
}

static inline uint64_t mixed(uint64_t a, uint64_t b) { return a * b ^ high_product(a, b); }

static inline long long hash_of(Word word, long long seed) {
    uint64_t hash = word, key = (uint64_t)seed * 0x9E3779B97F4A7C15ULL | 1;
    if (IS_TEXT(word)) {
        Bytes data = TEXT(word)->utf8;
        long long size = TEXT(word)->size, at = 0;
        for (hash = size; at + 8 < size; at += 8) hash = mixed(eight_bytes(data + at) ^ seed ^ hash, key);
        hash ^= size >= 8 ? eight_bytes(data + size - 8) : few_bytes(data, size);
    } else if (IS_OBJECT(word) && (long long)(hash = PyObject_Hash(OBJECT(word))) == -1) {
        return -1;
    }
    return mixed(hash ^ seed, key) * 0x9E3779B97F4A7C15ULL >> 33;
}

static inline uint64_t call_on_text(long long function, Word word) {
    Word spare;
    return ((uint64_t (*)(Bytes, size_t))(intptr_t)function)(text_bytes(word, &spare), text_size(word));
}

static inline Word share(Word word) {
    if (word & 3 || word <= 0) return word;
    if (word & 4) TEXT(word)->references++;
    else Py_INCREF(OBJECT(word));
    return word;
}

static inline void let_go(Word word) {
    if (word & 3 || word <= 0) return;
    if (!(word & 4)) Py_DECREF(OBJECT(word));
    else if (!--TEXT(word)->references) PyMem_Free(TEXT(word));
}

static inline void put(Block block, long long at, Word word) {
    Word old = block[at];
    block[at] = word;
    let_go(old);
}

static inline void clear(Block block, long long at, long long count) {
    for (long long i = 0; i < count; i++) put(block, at + i, 0);
}

/* An item is a few words, for which a call of the C library would cost more than the work. */
static inline void zero(Block block, long long at, long long count) {
    if ((uint64_t)count - 2 > 2) memset(block + at, 0, 8 * count);
    else block[at] = block[at + 1] = block[at + count - 2] = block[at + count - 1] = 0;
}

static inline void move(Block into, long long at, Block source, long long start, long long count) {
    Word ends[4];
    if ((uint64_t)count - 2 > 2) {
        memmove(into + at, source + start, 8 * count);
        return;
    }
    memcpy(ends, source + start, 16);
    memcpy(ends + 2, source + start + count - 2, 16);
    memcpy(into + at, ends, 16);
    memcpy(into + at + count - 2, ends + 2, 16);
}

/* Blocks lie in the C heap, which joins the holes that growing rings leave. Python's own allocator
 * keeps each hole for its size, which nearly doubles the memory. */
#define free_block(block) PyMem_RawFree(block)

static inline Block resized(Block block, long long size) {
    block = size < 0 || size >> 56 ? NULL : PyMem_RawRealloc(block, 8 * size);
    return block ? block : as_block(PyErr_NoMemory());
}

static inline Block new_block(long long size) {
    Block block = resized(NULL, size);
    if (block) zero(block, 0, size);
    return block;
}

#ifdef __GNUC__
#define prefetch(block, at) __builtin_prefetch((void *)((intptr_t)(block) + 8 * (at)))
#else
#define prefetch(block, at) ((void)0)
#endif
#define prefetch_value(word) ((word) > 0 && !((word) & 3) ? prefetch(word, 0) : (void)0)
#endif
