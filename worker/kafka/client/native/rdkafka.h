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
} Message;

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
        int (*produce_batch)(void *, int32_t, int, Message *, int);
        void *(*produceva)(void *, Argument *, size_t);
        int32_t (*murmur2)(void *, const char *, size_t, int32_t, void *, void *);
    };
    uintptr_t addresses[3];
} rd;

/* Hears of every delivery, without the GIL. A record's opaque is where its end is wanted. */
static void note_end(void *client, const Message *message, void *unused) {
    if (message->opaque && !message->error && message->offset >= 0)
        *(int64_t *)message->opaque = message->offset + 1;
}
#endif
