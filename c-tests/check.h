/* Assertions for the C tests. One that fails says where and why, and ends the job.
 * They work at any time, also before MPI_Init and after MPI_Finalize. */
#ifndef CHECK_H
#define CHECK_H

#include <mpi.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Fails with a message in the manner of printf. */
#define FAIL(...) check_fail(__FILE__, __LINE__, __VA_ARGS__)

#define CHECK(condition) ((condition) ? (void)0 : FAIL("%s is false", #condition))

/* Compares two integers or handles. */
#define CHECK_EQUAL(actual, expected) check_equal(__FILE__, __LINE__, #actual, (long long)(actual), (long long)(expected))

/* The call must give an error of this class; its object needs MPI_ERRORS_RETURN. */
#define CHECK_CLASS(call, expected) check_error(__FILE__, __LINE__, #call, (call), (expected), "")

/* The same, and the error's string must contain the text. */
#define CHECK_ERROR(call, expected, text) check_error(__FILE__, __LINE__, #call, (call), (expected), (text))

__attribute__((noreturn, format(printf, 3, 4))) static inline void check_fail(const char *file, int line,
                                                                              const char *format, ...)
{
    const char *rank = getenv("PMI_RANK");
    va_list arguments;
    va_start(arguments, format);
    fprintf(stderr, "%s:%d: rank %s: ", file, line, rank ? rank : "0");
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    exit(EXIT_FAILURE);
}

static inline void check_equal(const char *file, int line, const char *source, long long actual, long long expected)
{
    if (actual != expected)
        check_fail(file, line, "%s is %lld, not %lld", source, actual, expected);
}

static inline void check_error(const char *file, int line, const char *call, int code, int expected, const char *text)
{
    char message[MPI_MAX_ERROR_STRING] = "";
    int error_class = -1, length;
    MPI_Error_class(code, &error_class);
    MPI_Error_string(code, message, &length);
    if (error_class != expected)
        check_fail(file, line, "%s gave class %d, not %d: %s", call, error_class, expected, message);
    if (!strstr(message, text))
        check_fail(file, line, "the error of %s does not say \"%s\": %s", call, text, message);
}

#endif
