/* Dates and times in the reply's forms, for drivers that hand them over as fields. */
#ifndef SLUICE_ENGINES_TEMPORAL_H
#define SLUICE_ENGINES_TEMPORAL_H

#include "base/text.h"

enum temporal_form {
    TEMPORAL_DATE,      /* 2024-03-01 */
    TEMPORAL_TIME,      /* 10:00:00.12; also a duration, such as -838:59:59 */
    TEMPORAL_TIMESTAMP, /* 2024-03-01T10:00:00.12 */
    TEMPORAL_INSTANT,   /* 2024-03-01T10:00:00.12Z, after taking offset_minutes away */
};

struct temporal {
    unsigned year, month, day;
    unsigned hour, minute, second, nanosecond;
    int offset_minutes; /* east of UTC */
    bool is_negative;   /* of a duration */
};

struct temporal_text {
    char bytes[48];
};

/* The result points into *storage. */
struct text temporal_format(struct temporal_text *storage, enum temporal_form form,
                            struct temporal fields);

#endif
