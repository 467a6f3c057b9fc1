/* The little of a C library that the auditor needs. */
#include <fcntl.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/syscall.h>

/* Gives a negative number on failure. */
static long system_call(long number, long a, long b, long c, long d)
{
#if defined(__x86_64__)
    register long fourth __asm__("r10") = d;
    __asm__ volatile("syscall" : "+a"(number) : "D"(a), "S"(b), "d"(c), "r"(fourth) : "rcx", "r11", "memory");
    return number;
#elif defined(__aarch64__)
    register long x8 __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = b, x2 __asm__("x2") = c,
                     x3 __asm__("x3") = d;
    __asm__ volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2), "r"(x3) : "memory");
    return x0;
#else
#error "Skein MPI runs on x86-64 and AArch64"
#endif
}

/* What follows the prefix, or NULL if the text does not start with it. */
static const char *after(const char *text, const char *prefix)
{
    while (*prefix)
        if (*text++ != *prefix++)
            return NULL;
    return text;
}

static bool equal(const char *one, const char *other)
{
    const char *rest = after(one, other);
    return rest && !*rest;
}

static const char *base_name(const char *path)
{
    const char *name = path;
    for (; *path; path++)
        if (*path == '/')
            name = path + 1;
    return name;
}

/* Copies as much of the text as fits before `end`, terminates it, and gives the place of the terminator. */
static char *append(char *place, const char *end, const char *text)
{
    while (*text && place < end - 1)
        *place++ = *text++;
    *place = 0;
    return place;
}

static bool exists(const char *path) { return system_call(SYS_faccessat, AT_FDCWD, (long)path, 0, 0) == 0; }

/* Follows every symbolic link. */
static bool resolve(const char *path, char *resolved, size_t room)
{
    long file = system_call(SYS_openat, AT_FDCWD, (long)path, O_PATH | O_CLOEXEC, 0);
    if (file < 0)
        return false;
    char link[40], digits[12], *first = digits + sizeof digits - 1;
    *first = 0;
    for (long rest = file; rest || !*first; rest /= 10)
        *--first = (char)('0' + rest % 10);
    append(append(link, link + sizeof link, "/proc/self/fd/"), link + sizeof link, first);
    long length = system_call(SYS_readlinkat, AT_FDCWD, (long)link, (long)resolved, (long)room - 1);
    system_call(SYS_close, file, 0, 0, 0);
    resolved[length > 0 ? length : 0] = 0;
    return length > 0;
}

/* Prints the texts as one line, and ends the process with the status that the loader's own refusals have. */
__attribute__((noreturn, sentinel)) static void stop(const char *text, ...)
{
    static char line[8192];
    char *end = append(line, line + sizeof line, "skein: ");
    va_list texts;
    for (va_start(texts, text); text; text = va_arg(texts, const char *))
        end = append(end, line + sizeof line, text);
    va_end(texts);
    *end++ = '\n';
    system_call(SYS_write, 2, (long)line, end - line, 0);
    for (;;)
        system_call(SYS_exit_group, 127, 0, 0, 0);
}
