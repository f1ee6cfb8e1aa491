from libc.stdint cimport int32_t, int64_t, uintptr_t

cdef extern from "worker/kafka/client/native/rdkafka.h" nogil:
    ctypedef struct Message:
        int error
        void *topic
        int32_t partition
        char *value
        size_t value_size
        char *key
        size_t key_size
        int64_t offset
        void *opaque

    ctypedef struct Argument:
        int kind
        void *pointer
        int flags
        int32_t partition
        const char *data "span.data"
        size_t size "span.size"
        const char *header_name "header.name"
        const char *header_data "header.data"
        Py_ssize_t header_size "header.size"

    enum:
        AS_TOPIC, AS_PARTITION, AS_VALUE, AS_KEY, AS_OPAQUE, AS_FLAGS, AS_HEADER, COPY

    uintptr_t addresses "rd.addresses" [3]
    int produce_batch "rd.produce_batch" (void *, int32_t, int, Message *, int)
    void *produceva "rd.produceva" (void *, Argument *, size_t)
    int32_t murmur2 "rd.murmur2" (void *, const char *, size_t, int32_t, void *, void *)
    void note_end(void *, const Message *, void *)
