#include "base/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/encoding.h"

static enum log_level least_level = LOG_LEVEL_INFO;
static enum log_format chosen_format = LOG_FORMAT_AUTO;

const char *const log_level_names[] = { "debug", "info", "warning", "error", NULL };

void log_configure(enum log_level least, enum log_format format)
{
    least_level = least;
    chosen_format = format;
}

void log_write(enum log_level level, const char *event, const char *format, ...)
{
    if (level < least_level)
        return;
    char message[2048];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);

    struct time_text storage;
    const char *time = clock_format(&storage, clock_unix_us()).data;
    struct buffer line = { 0 };
    if (chosen_format == LOG_FORMAT_AUTO ? isatty(STDERR_FILENO)
                                         : chosen_format == LOG_FORMAT_TEXT) {
        buffer_printf(&line, "%.8s %-7s ", strchr(time, 'T') + 1, log_level_names[level]);
        buffer_add_printable(&line, text_of(message));
    } else {
        buffer_printf(&line,
                      "{\"time\":\"%s\",\"level\":\"%s\",\"event\":\"%s\",\"message\":", time,
                      log_level_names[level], event);
        json_encode_string(&line, text_of(message));
        buffer_add_char(&line, '}');
    }
    buffer_add_char(&line, '\n');
    (void)fputs(buffer_text(&line).data, stderr);
    buffer_free(&line);
}
