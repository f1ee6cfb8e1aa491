from worker.words.word cimport Word

cdef extern from "worker/words/spelling.h":
    long long spell_digits(unsigned char* into, unsigned long long number)
    bint spell_plain(unsigned char* into, Word text)
