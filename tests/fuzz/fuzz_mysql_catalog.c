/* The input serves as every text that MySQL's catalog is completed from. */
#include <stdlib.h>

#include "engines/mysql/catalog.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void complete(const char *text, bool is_mariadb)
{
    struct catalog *catalog = catalog_create(ENGINE_MYSQL);
    struct catalog_column column = {
        .name = "c", .type = text, .type_class = TYPE_TEXT, .generation = text, .default_text = text
    };
    struct catalog_constraint check = { .kind = CONSTRAINT_CHECK, .expression = text };
    struct catalog_table tables[] = {
        { .name = "v", .kind = TABLE_VIEW, .definition = text },
        { .name = "t",
          .cannot_roll_back = true,
          .columns = &column,
          .column_count = 1,
          .constraints = &check,
          .constraint_count = 1 },
    };
    catalog->tables = tables;
    catalog->table_count = ARRAY_LENGTH(tables);
    mysql_complete_catalog(catalog, is_mariadb, &(struct mysql_trigger){ "t", text }, 1);
    if (tables[0].cannot_roll_back && strstr(text, "`t") == NULL)
        abort();
    catalog_release(catalog);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = strndup((const char *)data, size);
    complete(text, true);
    complete(text, false);
    free(text);
    return 0;
}
