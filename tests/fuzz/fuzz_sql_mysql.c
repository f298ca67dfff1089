/* The guard on any text, read as MySQL. */
#include "tests/support/guard_shop.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct text sql = { (const char *)data, size };
    check_guard_invariants(ENGINE_MYSQL, sql);
    return 0;
}
