/* The guard on any text, read as PostgreSQL. */
#include "tests/support/guard_shop.h"
#include "tests/support/sql_oracle.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct text sql = { (const char *)data, size };
    check_guard_invariants(ENGINE_POSTGRES, sql);
    require_agreement(ask_postgres_parser(sql), sql);
    return 0;
}
