/* Counts what Python's allocator of objects gives out. Floats and a few others may bypass it. */
#include <Python.h>

static PyMemAllocatorEx plain;
static long long count;

static void *counted_malloc(void *context, size_t size) {
    count++;
    return plain.malloc(context, size);
}

static void *counted_calloc(void *context, size_t number, size_t size) {
    count++;
    return plain.calloc(context, number, size);
}

void begin(void) {
    PyMem_GetAllocator(PYMEM_DOMAIN_OBJ, &plain);
    PyMemAllocatorEx counting = {plain.ctx, counted_malloc, counted_calloc, plain.realloc, plain.free};
    PyMem_SetAllocator(PYMEM_DOMAIN_OBJ, &counting);
    count = 0;
}

long long end(void) {
    PyMem_SetAllocator(PYMEM_DOMAIN_OBJ, &plain);
    return count;
}
