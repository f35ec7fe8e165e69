// Preloaded into a server, this makes every path with "/bucket" in it refuse what Mountpoint for Amazon S3 refuses.
// As there, files can be deleted only by consent, which is the variable ALLOW_DELETE.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

static int refuse(int error) {
    errno = error;
    return -1;
}

static int in_bucket(const char *path) { return strstr(path, "/bucket") != NULL; }

static int is_open_in_bucket(int file) {
    char link[32], path[4096] = {0};
    snprintf(link, sizeof link, "/proc/self/fd/%d", file);
    return readlink(link, path, sizeof path - 1) > 0 && in_bucket(path);
}

int open64(const char *path, int flags, ...) {
    va_list more;
    va_start(more, flags);
    mode_t mode = flags & O_CREAT ? va_arg(more, mode_t) : 0;
    va_end(more);
    if (in_bucket(path) && (flags & O_ACCMODE) != O_RDONLY && !(flags & O_EXCL) && access(path, F_OK) == 0) {
        return refuse(EPERM);
    }
    return REAL(open64)(path, flags, mode);
}

int fsync(int file) {
    struct stat status;
    int is_folder = fstat(file, &status) == 0 && S_ISDIR(status.st_mode);
    return is_folder && is_open_in_bucket(file) ? refuse(ENOSYS) : REAL(fsync)(file);
}

int rename(const char *from, const char *to) { return in_bucket(to) ? refuse(ENOSYS) : REAL(rename)(from, to); }

int linkat(int from_folder, const char *from, int to_folder, const char *to, int flags) {
    return in_bucket(to) ? refuse(EPERM) : REAL(linkat)(from_folder, from, to_folder, to, flags);
}

int rmdir(const char *path) { return in_bucket(path) ? refuse(EPERM) : REAL(rmdir)(path); }

int unlink(const char *path) { return in_bucket(path) && !getenv("ALLOW_DELETE") ? refuse(EPERM) : REAL(unlink)(path); }

int unlinkat(int folder, const char *path, int flags) {
    int is_refused = (flags & AT_REMOVEDIR) || !getenv("ALLOW_DELETE");
    return is_refused && (in_bucket(path) || is_open_in_bucket(folder)) ? refuse(EPERM) : REAL(unlinkat)(folder, path, flags);
}
