/* libpq takes a result whole at little more than half the cost of row by row, but then offers no
 * way to stop at a cap. So a result is taken whole only for a shape of statement whose results have
 * kept being modest. Should one not be, its connection is given up and the read runs again. */
#include "engines/postgres/session.h"

#define SHAPE_SLOTS 4096
#define TRUSTED_SCORE 8
#define DISTRUSTED_SCORE (-1000)
#define LEAST_ROWS_WORTH_IT 32
#define MODEST_BYTES (INT64_C(512) << 10)

/* For all connections. A shared slot or a lost update only makes a guess worse. */
static _Atomic int16_t scores[SHAPE_SLOTS];

size_t pg_shape_of(const struct pg_session *session, struct text sql)
{
    uint64_t hash = (uintptr_t)session->target;
    for (size_t i = 0; i < sql.length; i++) {
        if (!ascii_is_digit(sql.data[i]))
            hash = hash * 33 + (unsigned char)sql.data[i];
    }
    return (hash ^ hash >> 29) % SHAPE_SLOTS;
}

bool pg_shape_is_modest(size_t shape)
{
    return scores[shape] >= TRUSTED_SCORE;
}

void pg_learn_shape(size_t shape, const struct pg_rows *rows, bool is_complete)
{
    int16_t score = scores[shape];
    if (!is_complete || rows->bytes > MODEST_BYTES) {
        if (score > 0)
            scores[shape] = rows->is_taken_whole ? DISTRUSTED_SCORE : 0;
    } else if (rows->count >= LEAST_ROWS_WORTH_IT && score < TRUSTED_SCORE) {
        scores[shape] = (int16_t)(score + 1);
    }
}
