/* Any bytes make a job that can run, be refused or be buried, and a reply that decodes. */
#include <stdlib.h>

#include "worker/reply.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct job *job = job_create(JOB_DELIVERED);
    job_read(job, &(struct delivery){ .body = { (const char *)data, size } }, "sluice.replies");
    job_read_rest(job);
    bool is_whole = job->id && job->agent && job->tool && job->reply_to && !job->is_buried;
    if (job->error.code == ERROR_NONE && !is_whole)
        abort();
    if (job->reply_to != NULL && !text_starts_with(text_of(job->reply_to), "sluice.replies"))
        abort();

    struct value back;
    struct error error;
    reply_encode(job, &job->args, SIZE_MAX);
    if (!value_decode(job->arena, job->encoding, buffer_text(&job->reply), &back, &error) &&
        error.code != ERROR_LIMIT_EXCEEDED)
        abort();
    job_destroy(job);
    return 0;
}
