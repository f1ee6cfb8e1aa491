cdef extern from "worker/words/word.h":
    ctypedef long long Word
    ctypedef Word* Block

    Word word_of(object value) except -8
    Word boxed(object value)
    object value_of(Word word)
    bint is_int(Word word)
    long long int_of(Word word)
    Word int_word(long long number) except -8
    bint is_float(Word word)
    double float_of(Word word)
    Word float_word(double number) except -8
    long long float_bits(double number)
    double bits_float(long long bits)
    bint is_number(Word word)
    bint is_exact(Word word)
    double real_of(Word word)
    bint is_bool(Word word)
    Word bool_word(bint truth)
    bint is_true_word(Word word)

    bint is_text(Word word)
    bint is_utf8(const unsigned char* data, long long at, long long end)
    Word text_word(const unsigned char* data, long long at, long long end) except -8
    long long text_size(Word word)
    const unsigned char* text_bytes(Word word, Block spare)
    void copy_text(unsigned char* into, Word word)
    bint is_same_text(Word a, Word b) except -1
    bint is_less(Word a, Word b) except -1
    long long hash_of(Word word, long long seed) except -1
    unsigned long long call_on_text(long long function, Word word)
    unsigned long long high_product(unsigned long long a, unsigned long long b)

    void let_go(Word word)
    Word share(Word word)
    void put(Block block, long long at, Word word)
    void clear(Block block, long long at, long long count)

    Block new_block(long long size) except NULL
    Block resized(Block block, long long size) except NULL
    void free_block(Block block)
    Block as_block(Word word)
    Word as_word(Block block)
    bint is_block(Word word)
    Word idle(Word word)
    Word unidle(Word word)
    void zero(Block block, long long at, long long count)
    void move(Block into, long long at, Block source, long long start, long long count)
    void prefetch(Block block, long long at)
    void prefetch_value(Word word)
