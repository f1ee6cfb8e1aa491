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
    ctypedef Message *MessageAt

    ctypedef struct Held:
        Message *message
        void *headers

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

    uintptr_t addresses "rd.addresses" [12]
    Py_ssize_t consume_batch_queue "rd.consume_batch_queue" (void *, int, Message **, size_t)
    void message_destroy "rd.message_destroy" (Message *)
    const char *message_errstr "rd.message_errstr" (Message *)
    int32_t message_leader_epoch "rd.message_leader_epoch" (Message *)
    int64_t message_timestamp "rd.message_timestamp" (Message *, int *)
    int message_detach_headers "rd.message_detach_headers" (Message *, void **)
    void headers_destroy "rd.headers_destroy" (void *)
    int header_get_all "rd.header_get_all" (void *, size_t, const char **, const char **, size_t *)
    const char *topic_name "rd.topic_name" (void *)
    int produce_batch "rd.produce_batch" (void *, int32_t, int, Message *, int)
    void *produceva "rd.produceva" (void *, Argument *, size_t)
    int32_t murmur2 "rd.murmur2" (void *, const char *, size_t, int32_t, void *, void *)
    void note_end(void *, const Message *, void *)
