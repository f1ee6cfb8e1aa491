/* The part of librdkafka's stable C ABI that touches each record. Its wheel ships no header. */
#ifndef TWOSTACK_RDKAFKA_H
#define TWOSTACK_RDKAFKA_H
#include <Python.h>
#include <stdint.h>

typedef struct {
    int error;
    void *topic;
    int32_t partition;
    char *value;
    size_t value_size;
    char *key;
    size_t key_size;
    int64_t offset;
    void *opaque;
} Message, *MessageAt;

/* Ours: a fetched message, or else the headers that were detached from it, if it had any. */
typedef struct {
    Message *message;
    void *headers;
} Held;

/* One argument of rd_kafka_produceva. */
typedef struct {
    int kind;
    union {
        void *pointer;
        int flags;
        int32_t partition;
        struct { const char *data; size_t size; } span;
        struct { const char *name, *data; Py_ssize_t size; } header;
        char padding[64];
    };
} Argument;

enum { AS_TOPIC = 2, AS_PARTITION, AS_VALUE, AS_KEY, AS_OPAQUE, AS_FLAGS, AS_HEADER = 9 };
enum { COPY = 2 };

/* In the order of FUNCTIONS in loops.py, which fills it. */
static union {
    struct {
        Py_ssize_t (*consume_batch_queue)(void *, int, Message **, size_t);
        void (*message_destroy)(Message *);
        const char *(*message_errstr)(Message *);
        int32_t (*message_leader_epoch)(Message *);
        int64_t (*message_timestamp)(Message *, int *);
        int (*message_detach_headers)(Message *, void **);
        void (*headers_destroy)(void *);
        int (*header_get_all)(void *, size_t, const char **, const char **, size_t *);
        const char *(*topic_name)(void *);
        int (*produce_batch)(void *, int32_t, int, Message *, int);
        void *(*produceva)(void *, Argument *, size_t);
        int32_t (*murmur2)(void *, const char *, size_t, int32_t, void *, void *);
    };
    uintptr_t addresses[12];
} rd;

/* Hears of every delivery, without the GIL. A record's opaque is where its end is wanted. */
static void note_end(void *client, const Message *message, void *unused) {
    if (message->opaque && !message->error && message->offset >= 0)
        *(int64_t *)message->opaque = message->offset + 1;
}
#endif
