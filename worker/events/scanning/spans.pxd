from worker.words.word cimport Block

cdef extern from "worker/events/scanning/spans.h":
    long long plain_end(const unsigned char *data, long long at, long long end)
    long long name_end(const unsigned char *data, long long at, long long end)
    bint is_same(const unsigned char *data, long long at, long long end, bytes other)
    bytes bytes_at(const unsigned char *data, long long at, long long end)
    long long varint_end(const unsigned char *data, long long at, long long end)
    long long varint_at(const unsigned char *data, long long at, long long end)
    long long integer_at(const unsigned char *data, long long at, long long width)
    double real_at(const unsigned char *data, long long at, long long width)
    double decimal_at(const unsigned char* data, long long at) except? -1
    long long add_digits(const unsigned char* data, long long at, long long end, Block number)
    void make_pattern(Block block, long long place, const unsigned char* data, long long at, long long end)
    long long pattern_end(Block block, long long place, const unsigned char* data, long long at, long long end)
