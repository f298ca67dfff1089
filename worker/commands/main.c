#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "worker/commands/dispatch.h"

int main(int argc, char **argv)
{
    /* Memory holds logins and rows, so it is never dumped. A core_pattern that pipes ignores the
     * limit, hence the second call; LeakSanitizer cannot work under it. */
    if (setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 }) != 0)
        return 1;
#ifndef SLUICE_SANITIZED
    prctl(PR_SET_DUMPABLE, 0);
#endif
    (void)signal(SIGPIPE, SIG_IGN);
    return dispatch_command((struct name_list){ (const char **)argv + 1, (size_t)argc - 1 });
}
