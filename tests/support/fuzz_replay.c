/* The main() of a fuzz target that is built without libFuzzer: runs it on each file of a folder. */
#include <glob.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static bool replay(const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return false;
    FILE *file = fopen(path, "rb");
    if (file == NULL)
        return false;

    /* No spare byte after the input, so that AddressSanitizer sees a read past its end. */
    size_t size = (size_t)status.st_size;
    uint8_t *data = malloc(size > 0 ? size : 1);
    bool loaded = data != NULL && fread(data, 1, size, file) == size;
    (void)fclose(file);
    if (loaded)
        LLVMFuzzerTestOneInput(data, size);
    free(data);
    return loaded;
}

int main(int argc, char **argv)
{
    char pattern[4096];
    glob_t inputs;
    if (argc != 2 || snprintf(pattern, sizeof pattern, "%s/*", argv[1]) >= (int)sizeof pattern ||
        glob(pattern, 0, NULL, &inputs) != 0) {
        (void)fprintf(stderr, "usage: %s FOLDER, which holds at least one input\n", argv[0]);
        return 2;
    }
    int status = 0;
    for (size_t i = 0; i < inputs.gl_pathc && status == 0; i++) {
        (void)fprintf(stderr, "%s\n", inputs.gl_pathv[i]);
        status = replay(inputs.gl_pathv[i]) ? 0 : 1;
    }
    globfree(&inputs);
    return status;
}
